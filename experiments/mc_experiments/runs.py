"""The run folder, on disk or in a bucket: what training writes and reports read."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

import filelock
from etils import epath

from mc_experiments.errors import UserError, reading
from mc_experiments.settings import flag
from mc_experiments.user_cache import cache_folder

FORMAT_VERSION = 1
CONFIG, METRICS, PLOT, FAILURE = "config.json", "metrics.jsonl", "curves.png", "failure.txt"
CHECKPOINTS = "checkpoints"

Config = dict[str, Any]


class Epoch(TypedDict):
    epoch: int  # from 1
    train_loss: float
    train_accuracy: float  # percent
    test_loss: float
    test_accuracy: float
    seconds: float


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.in_bucket = "://" in str(path)
        self.path = epath.Path(path if self.in_bucket else Path(path).expanduser().resolve())

    def config(self) -> Config:
        if not (self.path / CONFIG).exists():
            raise UserError(f"{self.path} is not a run folder: it has no {CONFIG}.")
        with reading(self.path / CONFIG):
            config = json.loads((self.path / CONFIG).read_bytes())
            if config["format_version"] > FORMAT_VERSION:
                raise ValueError("a newer mc-optax wrote it.")
        return config

    def history(self) -> list[Epoch]:
        if not (self.path / METRICS).exists():
            return []
        with reading(self.path / METRICS):
            lines = (self.path / METRICS).read_bytes().splitlines()
            return [json.loads(line) for line in lines if line.strip()]

    def is_finished(self) -> bool:
        return len(self.history()) == self.config()["settings"]["epochs"]

    def failure(self) -> str | None:
        return (self.path / FAILURE).read_text() if (self.path / FAILURE).exists() else None

    def write(self, name: str, content: str | bytes) -> None:
        """A file is replaced whole or not at all. A bucket sees to that itself."""
        draft = self.path / (name if self.in_bucket else f".{name}.draft")
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if not self.in_bucket:
            draft.replace(self.path / name)

    def write_history(self, history: list[Epoch]) -> None:
        self.write(METRICS, "".join(json.dumps(epoch) + "\n" for epoch in history))

    @contextlib.contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Hold the folder for the run that `config` describes, which it is empty for or holds."""
        self.path.mkdir(parents=True, exist_ok=True)
        # A bucket has no locks, so there only processes of this machine see each other.
        name = hashlib.sha256(os.fsencode(self.path)).hexdigest()
        lock = filelock.FileLock(
            cache_folder("locks") / name if self.in_bucket else self.path / ".lock"
        )
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"another process is training in {self.path}.") from None
        try:
            if any((self.path / name).exists() for name in (CONFIG, METRICS, CHECKPOINTS, PLOT)):
                self.check_same(config, "settings", "data")
            else:
                text = json.dumps({"format_version": FORMAT_VERSION, **config}, indent=2)
                self.write(CONFIG, text + "\n")
            yield
        finally:
            lock.release()

    def check_same(self, config: Config, *sections: str) -> None:
        stored = self.config()
        for section in sections:
            old = stored[section]
            differences = [
                f"{flag(key) if section == 'settings' else key.replace('_', ' ')} is "
                f"{old.get(key)} there and {value} here"
                for key, value in config[section].items()
                if old.get(key) != value
            ]
            if differences:
                raise UserError(
                    f"{self.path} holds a run with other {section}: {'; '.join(differences)}. "
                    "Choose another --out."
                )
