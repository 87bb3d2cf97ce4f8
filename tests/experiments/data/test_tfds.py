import importlib.util

import pytest

from mc_experiments.errors import UserError
from tests.experiments.data.samples import cifar_files, load, unpack

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("tensorflow_datasets"), reason="no TFDS"),
    pytest.mark.filterwarnings("ignore"),  # TensorFlow's own
]


def examples(split):
    return sorted((label, image.tobytes()) for image, label in zip(*split, strict=True))


def test_tfds_gives_the_images_and_labels_of_our_own_reader(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    folder, files = cifar_files("cifar10", "binary")
    ours = load("cifar10", unpack(tmp_path / folder, files))
    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", lambda *_: tmp_path)
    theirs = load("tfds:cifar10", tmp_path / "tfds")
    assert theirs.classes == ours.classes
    assert (examples(theirs.train), examples(theirs.test)) == tuple(map(examples, ours[:2]))

    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", None)
    prepared = load("tfds:cifar10", tmp_path / "tfds", size=8, limit=20)
    assert prepared.train.images.shape == (20, 8, 8, 3)

    with pytest.raises(UserError, match="not a set of images with one class each"):
        load("tfds:iris", tmp_path / "tfds")
    with pytest.raises(UserError, match="The nearest are cifar10, "):
        load("tfds:cifar1", tmp_path / "tfds")
