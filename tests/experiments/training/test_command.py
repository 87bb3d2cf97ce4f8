import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import optax
import pytest
from PIL import Image

from mc_experiments import cli, data
from mc_experiments.data.types import Request
from mc_experiments.runs import RunFolder
from mc_experiments.training.checkpoints import restore_state
from mc_experiments.training.trainer import load_network, steps_of
from tests.experiments.support import SMALL, config, contents, metrics, refusal, to, train

SCRIPTS = Path(__file__).parents[3] / "experiments"


def test_with_no_arguments_it_learns_the_digits(tmp_path):
    done = subprocess.run(
        [sys.executable, SCRIPTS / "train.py"], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("devices: ")
    assert "1,438 training and 359 test images" in done.stdout
    history = metrics(tmp_path / "runs" / "digits-resnet18-adam_mc-seed0")
    assert history[-1]["test_accuracy"] >= 97
    assert f"last {history[-1]['test_accuracy']:.2f}%, best " in done.stdout


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_help_imports_nothing_slow(name):
    command = [sys.executable, "-X", "importtime", SCRIPTS / f"{name}.py", "--help"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "--out" in done.stdout
    assert not {"jax", "numpy", "matplotlib", "SimpleITK"} & set(done.stderr.split())


def test_the_run_folder(tmp_path):
    out = train(tmp_path)
    assert config(out)["format_version"] == 1
    assert config(out)["data"]["test_images"] == 100
    assert config(out)["devices"] == "1 x cpu"
    assert "jax" in config(out)["versions"]
    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert [line["epoch"] for line in lines] == [1, 2, 3]
    assert set(lines[0]) == {
        *("epoch", "train_loss", "train_accuracy", "test_loss", "test_accuracy", "seconds")
    }
    assert lines[-1]["train_loss"] < lines[0]["train_loss"]
    with Image.open(out / "curves.png") as picture:
        assert picture.format == "PNG"


def test_a_finished_run_is_reported_and_left_alone(tmp_path, capsys):
    before = contents(train(tmp_path))
    result = capsys.readouterr().out.splitlines()[-1]
    assert contents(train(tmp_path)) == before
    assert capsys.readouterr().out.splitlines()[-2:] == ["this run is already finished", result]
    message = refusal(train, tmp_path, "--learning-rate", 0.01)
    assert "--learning-rate is 0.001 there and 0.01 here" in message
    assert contents(tmp_path) == before


def test_bfloat16_trains_like_float32(tmp_path):
    full, half = (metrics(train(tmp_path / p, "--precision", p)) for p in ("float32", "bfloat16"))
    assert full != half
    np.testing.assert_allclose(half[-1]["test_loss"], full[-1]["test_loss"], rtol=0.01)


def test_a_saved_run_is_scored_and_loaded(tmp_path, capsys):
    last = metrics(train(tmp_path))[-1]
    cli.run("train", ["--evaluate", *to(tmp_path)])
    assert (
        "loss {test_loss:.4f}, accuracy {test_accuracy:.2f}%".format(**last)
        in capsys.readouterr().out
    )
    model, variables = load_network(tmp_path)
    images, labels = data.load(data.identify("digits"), Request(8, limit=100)).test
    inputs = config(tmp_path)["inputs"]
    logits = model.apply(variables, (images / 255 - inputs["mean"]) / inputs["deviation"])
    assert (logits.argmax(1) == labels).sum() == last["test_accuracy"]


def test_a_run_folder_of_format_1_opens(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "run")
    state, progress = restore_state(RunFolder(folder), steps_of(config(folder)))
    assert state.step == progress.step == optax.tree.get(state.optimizer[2], "count") == 6
    cli.run("train", ["--evaluate", *to(folder)])
    assert "test loss {test_loss:.4f}".format(**metrics(folder)[-1]) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--optimizer adamm", "no optimizer 'adamm'. Choose from: adam, adam_gc"),
        ("--model resnet", "Choose from: resnet18, vgg16"),
        ("--dataset cifar", "Choose from: digits, cifar10, cifar100, tiny_imagenet"),
        ("--epochs -1", "--epochs must be at least 1"),
        ("--limit 0", "--limit must be at least 1"),
        ("--learning-rate nan", "--learning-rate must be at least 0"),
        ("--b2 1", "--b2 must be at least 0 and below 1"),
        ("--batch-size 12", "--batch-size 12 does not divide among 8 devices"),
        ("--devices 9", "JAX sees 8"),
        ("--hosts 2", "--coordinator"),
        ("--model vgg16 --image-size 16", "--image-size of 32 or more"),
        ("--optimizer adam --max-shift 1", "adam has no guard"),
        ("--evaluate", "is not a run folder"),
    ],
)
def test_bad_options_are_named(tmp_path, args, cause):
    assert cause in refusal(cli.run, "train", [*SMALL, *args.split(), *to(tmp_path / "run")])
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert "`tfds` extra" in refusal(cli.run, "train", ["--dataset", "tfds:mnist"])
    monkeypatch.setitem(sys.modules, "tyro", None)
    assert "`experiments` extra" in refusal(cli.run, "train", [])
