"""CIFAR-10 and CIFAR-100 (Krizhevsky, Nair and Hinton): binary or Python version, packed or not."""

import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np

from mc_experiments.data.archives import Archive
from mc_experiments.data.inert_pickle import load_dictionary
from mc_experiments.data.types import Examples, Listing, Request, Source
from mc_experiments.errors import UserError

PIXEL_BYTES = 3 * 32 * 32
LARGEST_MEMBER = 2**30  # the largest official one has 155 MB

Batch = tuple[np.ndarray, np.ndarray]  # rows of red, green and blue planes; labels


class Layout(NamedTuple):
    train: Sequence[str]
    test: str
    names: str


class Cifar(NamedTuple):
    name: str
    archive: Archive
    binary: Layout
    python: Layout
    label_bytes: int  # the last is the class
    label_key: str

    def find(self, request: Request) -> Source:
        path = self.archive.locate(request.data_dir)
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return Source(f"{self.name} in {path}", files, lambda: self._open(path))

    def _open(self, path: Path) -> Listing:
        batches: dict[str, Batch] = {}
        classes: list[str] = []
        for name, file in _members(path):
            if name in (*self.binary.train, self.binary.test):
                batches[name] = self._binary_batch(name, file)
            elif name in (*self.python.train, self.python.test):
                content = load_dictionary(file)
                batches[name] = content["data"], np.array(content[f"{self.label_key}s"])
            elif name == self.binary.names:
                classes = file.read().decode("utf-8-sig").split()
            elif name == self.python.names:
                classes = load_dictionary(file)[f"{self.label_key}_names"]
        layout = (
            self.python if batches.keys() & {*self.python.train, self.python.test} else self.binary
        )
        missing = [name for name in (*layout.train, layout.test) if name not in batches]
        if missing or not classes:
            raise UserError(f"{path} lacks {', '.join(missing) or layout.names}.")
        train = _examples([batches[name] for name in layout.train])
        return Listing(train, _examples([batches[layout.test]]), classes)

    def _binary_batch(self, name: str, file: IO[bytes]) -> Batch:
        content, record = np.frombuffer(file.read(), np.uint8), self.label_bytes + PIXEL_BYTES
        if len(content) % record:
            raise ValueError(
                f"{name} is cut off: it does not hold whole records of {record} bytes."
            )
        records = content.reshape(-1, record)
        return records[:, self.label_bytes :], records[:, self.label_bytes - 1]


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The files of a folder or an archive. Nothing is unpacked to disk."""
    if path.is_dir():
        for child in filter(Path.is_file, path.iterdir()):
            with child.open("rb") as file:
                yield child.name, file
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if member.size > LARGEST_MEMBER:
                raise ValueError(f"{member.name} is over 1 GiB, which no CIFAR file is.")
            if member.isfile() and (content := archive.extractfile(member)):
                yield PurePosixPath(member.name).name, content
        # gzip compares its checksum only at the end of the stream.
        while archive.fileobj.read(2**20):
            pass


def _examples(batches: list[Batch]) -> Examples:
    rows = [row for pixels, _ in batches for row in pixels]
    return Examples(
        np.concatenate([labels for _, labels in batches]),
        lambda indices: (rows[i].reshape(3, 32, 32).transpose(1, 2, 0) for i in indices),
    )


_BATCHES = [f"data_batch_{number}" for number in range(1, 6)]

CIFAR10 = Cifar(
    "CIFAR-10",
    Archive(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        other_forms=["cifar-10-batches-bin", "cifar-10-batches-py", "cifar-10-python.tar.gz"],
        markers=["data_batch_1.bin", "data_batch_1"],
    ),
    binary=Layout([f"{name}.bin" for name in _BATCHES], "test_batch.bin", "batches.meta.txt"),
    python=Layout(_BATCHES, "test_batch", "batches.meta"),
    label_bytes=1,
    label_key="label",
)
CIFAR100 = Cifar(
    "CIFAR-100",
    Archive(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        other_forms=["cifar-100-binary", "cifar-100-python", "cifar-100-python.tar.gz"],
        markers=["train.bin", "meta"],
    ),
    binary=Layout(["train.bin"], "test.bin", "fine_label_names.txt"),
    python=Layout(["train"], "test", "meta"),
    label_bytes=2,
    label_key="fine_label",
)
