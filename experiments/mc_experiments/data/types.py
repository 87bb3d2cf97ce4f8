"""What readers give, and what training takes."""

import dataclasses
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mc_experiments.errors import UserError


class Split(NamedTuple):
    images: np.ndarray  # uint8, (count, size, size, 3)
    labels: np.ndarray  # int32


class Dataset(NamedTuple):
    train: Split
    test: Split
    classes: list[str]

    def checksum(self) -> str:
        total = 0
        for array in (*self.train, *self.test):
            total = zlib.crc32(array.data, total)
        return f"{total:08x}"


class Examples(NamedTuple):
    """A split before it is decoded."""

    labels: np.ndarray
    images: Callable[[np.ndarray], Iterable[np.ndarray]]  # uint8 RGB, for ascending indices


class Listing(NamedTuple):
    train: Examples
    test: Examples
    classes: list[str]


class Source(NamedTuple):
    """A dataset that has been found. What it gives is cached for as long as `files` stand still."""

    location: str
    files: Iterable[Path | str]
    open: Callable[[], Listing]


@dataclasses.dataclass(frozen=True)
class Request:
    image_size: int
    data_dir: Path | None = None
    limit: int | None = None
    max_bytes: float = float("inf")

    def check_fits(self, *counts: int) -> None:
        count = sum(min(count, self.limit or count) for count in counts)
        size = count * self.image_size**2 * 3
        if size > self.max_bytes:
            raise UserError(
                f"{count:,} images of {self.image_size}x{self.image_size} take "
                f"{size / 1e9:.3g} GB, and the limit is {self.max_bytes / 1e9:.3g} GB, half of a "
                "device's memory. Lower --image-size or set --limit."
            )
