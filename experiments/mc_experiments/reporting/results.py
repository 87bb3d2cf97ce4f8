"""Run folders, sorted into groups of runs that can be compared."""

import collections
import csv
import dataclasses
import importlib.resources
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from scipy.special import stdtrit

from mc_experiments.errors import UserError
from mc_experiments.runs import CONFIG, Config, Epoch, RunFolder
from mc_experiments.settings import flag

PAPERS_IMAGES = {
    "cifar10": (50_000, 10_000),
    "cifar100": (50_000, 10_000),
    "tiny_imagenet": (100_000, 10_000),
}
METRICS = ("best", "last")


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    config: Config
    history: list[Epoch]
    failure: str | None

    @property
    def status(self) -> str:
        if len(self.history) == self.config["settings"]["epochs"]:
            return "finished"
        return "diverged" if self.failure else "unfinished"

    @property
    def optimizer(self) -> str:
        limit = self.config["changes"].get("max_shift")
        return self.config["settings"]["optimizer"] + ("" if limit is None else f" ({limit})")

    @property
    def curve(self) -> list[float]:
        return [epoch["test_accuracy"] for epoch in self.history]

    def accuracy(self, metric: str) -> float:
        return max(self.curve) if metric == "best" else self.curve[-1]


class Conditions(NamedTuple):
    """What runs must share to be compared."""

    dataset: str
    model: str
    images: tuple[int, int]
    options: str  # those that are not the defaults
    precision: str
    checksum: str

    @classmethod
    def of(cls, run: Run) -> "Conditions":
        settings, data = run.config["settings"], run.config["data"]
        changes = {
            k: v for k, v in run.config["changes"].items() if k not in ("max_shift", "precision")
        }
        return cls(
            dataset=settings["dataset"],
            model=settings["model"],
            images=(data["train_images"], data["test_images"]),
            options=" ".join(f"{flag(name)} {value}" for name, value in changes.items()),
            precision=settings["precision"],
            checksum=data["checksum"],
        )

    @property
    def are_the_papers(self) -> bool:
        return not self.options and self.images == PAPERS_IMAGES.get(self.dataset)


Group = dict[str, dict[int, Run]]  # finished runs by optimizer and seed


def find_runs(out: str | os.PathLike[str]) -> list[Run]:
    """The run folders in `out`, also those in a folder that was copied there whole."""
    root = RunFolder(out).path
    folders = [RunFolder(path) for path in _run_paths(root, depth=2)]
    if not folders:
        raise UserError(f"{root} holds no run folders.")
    return [Run(f.path.name, f.config(), f.history(), f.failure()) for f in folders]


def _run_paths(folder: epath.Path, depth: int) -> Iterator[epath.Path]:
    for child in sorted(folder.iterdir(), key=str) if depth and folder.is_dir() else ():
        yield from [child] if (child / CONFIG).exists() else _run_paths(child, depth - 1)


def group(runs: Sequence[Run]) -> dict[Conditions, Group]:
    """A seed that was run twice counts once."""
    groups: dict[Conditions, Group] = collections.defaultdict(dict)
    for run in sorted(runs, key=lambda run: (Conditions.of(run), run.optimizer.replace("_", " "))):
        if run.status == "finished":
            seeds = groups[Conditions.of(run)].setdefault(run.optimizer, {})
            seeds.setdefault(run.config["settings"]["seed"], run)
    return groups


def family(optimizer: str) -> str:
    return optimizer.partition("_")[0]


def published(conditions: Conditions, optimizer: str) -> list[float]:
    """The three runs of the paper's Tables 1-3, if it made this very experiment."""
    if not conditions.are_the_papers:
        return []
    with (importlib.resources.files(__package__) / "published.csv").open() as file:
        for dataset, model, name, *accuracies in csv.reader(file):
            ours = name.replace("_mc", "_mc_paper")
            if (dataset, model, ours) == (conditions.dataset, conditions.model, optimizer):
                return [float(accuracy) for accuracy in accuracies]
    return []


def paired(first: dict[int, Run], second: dict[int, Run], metric: str) -> list[float]:
    seeds = sorted(first.keys() & second.keys())
    return [first[seed].accuracy(metric) - second[seed].accuracy(metric) for seed in seeds]


def confidence_radius(values: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for the mean of two or more values."""
    return float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5)
