"""Datasets, from their files to uint8 arrays."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mc_experiments.data import cache, cifar, digits, folders, tfds, tiny_imagenet
from mc_experiments.data.images import fit
from mc_experiments.data.sampling import draw
from mc_experiments.data.types import Dataset, Examples, Request, Source, Split
from mc_experiments.errors import UserError, reading
from mc_experiments.progress import progress_bar

Channels = tuple[float, ...]


class Kind(NamedTuple):
    """How to find a dataset, and how to train on it. The defaults are the paper's recipe."""

    label: str
    find: Callable[[Request], Source]
    standardization: tuple[Channels, Channels] | None = None  # mean and deviation, else measured
    epochs: int = 100
    image_size: int = 32
    flip: bool = True
    padding_share: float = 1 / 8  # of the side: 4 pixels at 32


KINDS = {
    kind.label: kind
    for kind in [
        Kind("digits", digits.find, epochs=12, image_size=8, flip=False, padding_share=0),
        Kind("cifar10", cifar.CIFAR10.find, ((0.491, 0.482, 0.447), (0.247, 0.243, 0.262))),
        Kind("cifar100", cifar.CIFAR100.find, ((0.507, 0.487, 0.441), (0.267, 0.256, 0.276))),
        Kind(
            "tiny_imagenet",
            tiny_imagenet.find,
            ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
        ),
    ]
}


def identify(name: str) -> Kind:
    if name in KINDS:
        return KINDS[name]
    if name.startswith("tfds:"):
        return Kind(name, functools.partial(tfds.find, name.removeprefix("tfds:")))
    if name and (folder := Path(name).expanduser().resolve()).is_dir():
        return Kind(f"folder:{folder.name}", functools.partial(folders.find, folder))
    raise UserError(
        f"there is no dataset or folder {name!r}. Choose from: {', '.join(KINDS)}, tfds:NAME, "
        "or the path of a folder of class folders."
    )


def load(kind: Kind, request: Request) -> Dataset:
    source = kind.find(request)
    entry = cache.Entry(source, request)
    if dataset := entry.read():
        request.check_fits(len(dataset.train.labels), len(dataset.test.labels))
        return dataset
    with reading(source.location):
        train, test, classes = source.open()
        request.check_fits(len(train.labels), len(test.labels))
        for name, split in {"training": train, "test": test}.items():
            if not len(split.labels):
                raise UserError(f"{source.location} has no {name} images.")
            if split.labels.min() < 0 or split.labels.max() >= len(classes):
                raise UserError(
                    f"{source.location} has {name} labels outside its {len(classes)} classes."
                )
        dataset = Dataset(_decode(train, request), _decode(test, request), classes)
    entry.write(dataset)
    return dataset


def _decode(examples: Examples, request: Request) -> Split:
    kept = draw(examples.labels, request.limit or len(examples.labels))
    images = np.empty((len(kept), request.image_size, request.image_size, 3), np.uint8)
    with progress_bar("decoding", len(kept)) as advance:
        for slot, image in zip(images, examples.images(kept), strict=True):
            slot[:] = fit(image, request.image_size)
            advance()
    return Split(images, examples.labels[kept].astype(np.int32))


def measure_channels(images: np.ndarray) -> tuple[Channels, Channels]:
    """Mean and standard deviation on a scale to 1, over some million evenly spaced pixels."""
    sample = images[:: 1 + images.size // 10**7] / 255
    mean, deviation = sample.mean((0, 1, 2)), np.maximum(sample.std((0, 1, 2)), 1 / 255)
    return tuple(mean.round(4).tolist()), tuple(deviation.round(4).tolist())
