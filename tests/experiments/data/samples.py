"""Small datasets of noise, in the official layouts."""

import io
import pickle
import tarfile

import numpy as np
from PIL import Image

from mc_experiments import data
from mc_experiments.data.types import Request

IMAGES = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(40) * 3 % 10
TRAIN, TEST = slice(30), slice(30, None)


def load(name, data_dir=None, size=32, **options):
    return data.load(data.identify(str(name)), Request(size, data_dir, **options))


def cifar_files(name, version):
    """The folder's name, and its files."""
    planes = IMAGES.transpose(0, 3, 1, 2).reshape(len(IMAGES), -1)
    classes = [f"class{i}" for i in range(int(name.removeprefix("cifar")))]
    if name == "cifar10":
        parts = {f"data_batch_{i + 1}": slice(6 * i, 6 * i + 6) for i in range(5)}
        parts, key, prefix = parts | {"test_batch": TEST}, "label", [LABELS]
        folder = "cifar-10-batches-bin" if version == "binary" else "cifar-10-batches-py"
    else:
        parts, key, prefix = {"train": TRAIN, "test": TEST}, "fine_label", [LABELS // 5, LABELS]
        folder = f"cifar-100-{version}"
    if version == "binary":
        records = np.column_stack([*prefix, planes]).astype(np.uint8)
        files = {f"{part}.bin": records[rows].tobytes() for part, rows in parts.items()}
        names = "batches.meta.txt" if name == "cifar10" else "fine_label_names.txt"
        return folder, files | {names: "\n".join(classes).encode() + b"\n\n"}
    files = {
        part: {b"data": planes[rows], f"{key}s".encode(): LABELS[rows].tolist()}
        for part, rows in parts.items()
    }
    files["batches.meta" if name == "cifar10" else "meta"] = {f"{key}_names".encode(): classes}
    return folder, {part: pickle.dumps(content, 2) for part, content in files.items()}


def unpack(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def pack(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, kind, **options)
    return file.getvalue()


def assert_is_the_sample(dataset):
    for split, rows in (dataset.train, TRAIN), (dataset.test, TEST):
        np.testing.assert_array_equal(split.images, IMAGES[rows])
        np.testing.assert_array_equal(split.labels, LABELS[rows])
