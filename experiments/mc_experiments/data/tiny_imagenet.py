"""Tiny ImageNet (Stanford's CS231n, drawn from ImageNet). It is tested on its validation set."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mc_experiments.data.archives import Archive
from mc_experiments.data.folders import visible_files
from mc_experiments.data.images import decode
from mc_experiments.data.types import Examples, Listing, Request, Source
from mc_experiments.errors import UserError

ARCHIVE = Archive(
    "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
    "md5:90528d7ca1a48142e341f4ef8d21d0de",
    other_forms=["tiny-imagenet-200"],
    markers=["wnids.txt"],
)
TRAINING_IMAGE = re.compile(r"(?:^|/)train/([^/]+)/(?:images/)?[^/.][^/]*\.jpeg$", re.IGNORECASE)
VALIDATION_IMAGE = re.compile(r"(?:^|/)val/(?:[^/]+/)+([^/.][^/]*\.jpeg)$", re.IGNORECASE)
ANNOTATIONS = "val/val_annotations.txt"


def find(request: Request) -> Source:
    path, size = ARCHIVE.locate(request.data_dir), request.image_size
    if path.is_file():
        return Source(str(path), [path], lambda: _open_zip(path, size))
    names = [
        f"{split}/{name}" for split in ("train", "val") for name in visible_files(path / split)
    ]
    return Source(
        str(path),
        [f"{path}/{name}" for name in names],
        lambda: _list(path, names, lambda name: (path / name).read_bytes(), size),
    )


def _open_zip(path: Path, size: int) -> Listing:
    archive = zipfile.ZipFile(path)
    return _list(path, archive.namelist(), archive.read, size)


def _list(path: Path, names: list[str], read: Callable[[str], bytes], size: int) -> Listing:
    annotations = next((name for name in names if name.endswith(ANNOTATIONS)), None)
    if annotations is None:
        raise UserError(f"{path} lacks {ANNOTATIONS}.")
    rows = (line.split() for line in read(annotations).decode("utf-8-sig").splitlines())
    answers = {row[0]: row[1] for row in rows if row}
    train = {name: match[1] for name in names if (match := TRAINING_IMAGE.search(name))}
    found = {match[1]: name for name in names if (match := VALIDATION_IMAGE.search(name))}
    if unmatched := answers.keys() ^ found.keys():
        raise UserError(f"{path}: {min(unmatched)} is not both in val/ and in {ANNOTATIONS}.")
    classes = sorted(set(train.values()))
    numbers = {name: number for number, name in enumerate(classes)}

    def examples(class_of: dict[str, str]) -> Examples:
        files = sorted(class_of)

        def images(indices: np.ndarray) -> Iterator[np.ndarray]:
            for index in indices:
                image = decode(io.BytesIO(read(files[index])), f"{path}/{files[index]}")
                yield halve(image) if image.shape[:2] == (2 * size, 2 * size) else image

        return Examples(np.array([numbers.get(class_of[file], -1) for file in files]), images)

    return Listing(examples(train), examples({found[k]: v for k, v in answers.items()}), classes)


def halve(image: np.ndarray) -> np.ndarray:
    """The authors' resizing: OpenCV's bicubic (a = -0.75), which does not smooth first."""
    values = image.astype(np.int32)
    for _ in range(2):
        rows = np.concatenate([values[:1], values, values[-1:]])
        values = (19 * (rows[1:-1:2] + rows[2::2]) - 3 * (rows[:-2:2] + rows[3::2])).swapaxes(0, 1)
    return np.round(values / 32**2).clip(0, 255).astype(np.uint8)
