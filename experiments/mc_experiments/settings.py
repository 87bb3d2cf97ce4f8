"""What the user chooses for a run. Only the standard library is imported, so `--help` is quick."""

import dataclasses
import math
from pathlib import Path
from typing import Literal

from mc_experiments.errors import UserError

LARGEST_IMAGE = 1024
# Each must lie in [low, high).
RANGES = {
    **dict.fromkeys(["epochs", "batch_size", "limit", "steps", "repeats"], (1, 2**31)),
    **dict.fromkeys(["devices", "hosts"], (1, 2**31)),
    **dict.fromkeys(["learning_rate", "eps", "weight_decay", "max_shift"], (0, math.inf)),
    **dict.fromkeys(["b1", "b2"], (0, 1)),
    **dict.fromkeys(["seed", "host"], (0, 2**31)),
    "width": (1, 1025),
    "image_size": (1, LARGEST_IMAGE + 1),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Checked:
    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name, None)
            if value is not None and not low <= value < high:
                below = f" and below {high}" if high < 2**31 or value >= high else ""
                raise UserError(f"{flag(name)} must be at least {low}{below}, not {value}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(Checked):
    """The settings that runs of different datasets, models, optimizers and seeds can share."""

    data_dir: Path | None = None
    """Where the dataset's archive or folder lies. By default it is downloaded to your cache."""
    epochs: int | None = None
    """By default 100, and 12 for the digits. The rate drops tenfold after 80% of them."""
    batch_size: int = 128
    """Images a step, over all devices and hosts."""
    learning_rate: float = 1e-3
    limit: int | None = None
    """Keep this many training and this many test images, drawn across the classes."""
    width: int = 64
    """Channels of the first layer."""
    image_size: int | None = None
    """Side of the square that images are resized to. By default 32, and 8 for the digits."""
    b1: float = 0.9
    b2: float = 0.999
    eps: float = 1e-8
    weight_decay: float | None = None
    """By default none for Adam, and 1e-4 for RAdam and AdaBelief."""
    max_shift: float | None = None
    """The guard's limit, 0.25 by default. Only the guarded optimizers have one."""
    precision: Literal["float32", "bfloat16"] | None = None
    """Type of the activations. By default float32 on a CPU, and bfloat16 on a GPU or TPU."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice(Checked):
    dataset: str = "digits"
    """digits, cifar10, cifar100, tiny_imagenet, tfds:NAME, or the path of your class folders."""
    model: str = "resnet18"
    """resnet18 or vgg16."""
    optimizer: str = "adam_mc"
    """adam, radam or adabelief, each also with _gc, _mc (guarded), _mc_filter and _mc_paper."""
    seed: int = 0
    """Fixes the initial weights, the batches and their augmentation."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Recipe, Choice):
    """All that decides a run's result."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hardware(Checked):
    devices: int | None = None
    """Use only this many of the devices of a single host."""
    coordinator: str | None = None
    """ADDRESS:PORT of host 0, to train on several hosts. On a TPU slice, `auto`."""
    hosts: int | None = None
    """With a coordinator's address: the number of hosts."""
    host: int | None = None
    """With a coordinator's address: this host's index, from 0."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """`Settings` with every default filled in, as a run folder records them."""

    dataset: str
    model: str
    optimizer: str
    seed: int
    epochs: int
    batch_size: int
    learning_rate: float
    limit: int | None
    width: int
    image_size: int
    b1: float
    b2: float
    eps: float
    weight_decay: float
    max_shift: float | None
    precision: str
    padding: int
    flip: bool
