"""Decoded datasets, each a file of consecutive NumPy arrays in the user's cache."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mc_experiments.data.types import Dataset, Request, Source, Split
from mc_experiments.user_cache import cache_folder

DECODER_VERSION = 1  # raise it when the same files come to give other arrays


class Entry:
    """One source at one size and limit. A newer state of its files replaces the older."""

    def __init__(self, source: Source, request: Request) -> None:
        name = _digest([source.location, request.image_size, request.limit])
        self.path = cache_folder("decoded") / f"{name}.arrays"
        self.fingerprint = _digest([DECODER_VERSION, *map(_stamp, source.files)])

    def read(self) -> Dataset | None:
        with contextlib.suppress(OSError, ValueError, EOFError), self.path.open("rb") as file:
            if np.load(file) == self.fingerprint:
                train, test = (Split(np.load(file), np.load(file)) for _ in range(2))
                return Dataset(train, test, np.load(file).tolist())
        return None

    def write(self, dataset: Dataset) -> None:
        # A cache that is full or read-only costs time at the next start, and nothing else.
        with contextlib.suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
                draft = Path(folder) / self.path.name
                with draft.open("wb") as file:
                    for array in (self.fingerprint, *dataset.train, *dataset.test, dataset.classes):
                        np.save(file, array)
                draft.replace(self.path)


def _stamp(file: Path | str) -> tuple[str, int, int, int]:
    status = os.stat(file)  # noqa: PTH116 - a Path for each of 100,000 files would double the time
    return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]
