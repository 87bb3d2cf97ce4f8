"""The user's own images, a folder for each class."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mc_experiments.data.images import decode
from mc_experiments.data.sampling import hold_out
from mc_experiments.data.types import Examples, Listing, Request, Source
from mc_experiments.errors import UserError

TEST_FOLDERS = ("test", "val", "valid", "validation")  # the first with class folders is used
# Pillow cannot open HEIC. It is listed so that such photos are an error, and not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif"),
)


def visible_files(folder: Path | str) -> Iterator[str]:
    """Relative paths in order, following links, without what operating systems leave behind."""
    for entry in _visible(folder):
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in visible_files(entry.path))
        else:
            yield entry.name


def _visible(folder: Path | str) -> list[os.DirEntry]:
    with os.scandir(folder) as entries:
        kept = [
            e
            for e in entries
            if not e.name.startswith(".") and e.name not in ("__MACOSX", "@eaDir")
        ]
    return sorted(kept, key=lambda entry: entry.name)


def find(root: Path, request: Request) -> Source:
    children = {entry.name.lower(): entry.path for entry in _visible(root) if entry.is_dir()}
    train = _class_folders(children.get("train", root))
    tests = [children[name] for name in TEST_FOLDERS if name in children and "train" in children]
    labelled = [folder for folder in tests if any(entry.is_dir() for entry in _visible(folder))]
    test = _class_folders(labelled[0]) if labelled else {}
    if len(train) < 2:
        raise UserError(
            f"{children.get('train', root)} has {len(train)} class folders. It needs two or more, "
            "as in CLASS/IMAGE or train/CLASS/IMAGE."
        )
    if unknown := test.keys() - train.keys():
        raise UserError(f"the class {min(unknown)!r} is in {labelled[0]} but not in train/.")
    classes = sorted(train)

    def listing() -> Listing:
        files, labels = _flatten(train, classes)
        if test:
            return Listing(_examples(files, labels), _examples(*_flatten(test, classes)), classes)
        kept, held = (
            _examples([files[i] for i in part], labels[part]) for part in hold_out(labels)
        )
        return Listing(kept, held, classes)

    return Source(str(root), _flatten(train, classes)[0] + _flatten(test, classes)[0], listing)


def _class_folders(split: Path | str) -> dict[str, list[str]]:
    """Each class's images. macOS spells accents apart from their letters; we join them."""
    classes: dict[str, list[str]] = {}
    for folder in filter(os.DirEntry.is_dir, _visible(split)):
        names = [name for name in visible_files(folder.path) if name.lower().endswith(SUFFIXES)]
        if not names:
            raise UserError(f"the class folder {folder.path} has no images.")
        files = classes.setdefault(unicodedata.normalize("NFC", folder.name), [])
        files += [f"{folder.path}/{name}" for name in names]
    return classes


def _flatten(split: dict[str, list[str]], classes: list[str]) -> tuple[list[str], np.ndarray]:
    groups = [split.get(name, []) for name in classes]
    labels = np.arange(len(classes)).repeat([len(group) for group in groups])
    return [file for group in groups for file in group], labels


def _examples(files: Sequence[str], labels: np.ndarray) -> Examples:
    return Examples(labels, lambda indices: (decode(Path(files[i]), files[i]) for i in indices))
