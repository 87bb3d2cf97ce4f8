import json
import os
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import SimpleITK as sitk

from mc_experiments import cli


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(fixed, moving, options="--out out"):
        sitk.WriteImage(fixed, "fixed.mha")
        sitk.WriteImage(moving, "moving.mha")
        cli.run("register", ["fixed.mha", "moving.mha", "--iterations", "20", *options.split()])

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("size", "turn", "flip", "pixel_type"),
    [
        ((40, 30), 120, False, sitk.sitkUInt8),
        ((40, 30), 180, True, sitk.sitkFloat32),
        ((20, 18, 12), 100, True, sitk.sitkInt16),
        ((20, 18, 1), 0, False, sitk.sitkInt64),
    ],
)
def test_itk_reproduces_the_output(command, scene, itk_metric, size, turn, flip, pixel_type):
    fixed = sitk.Cast(scene(size, (0.9, 1.3, 2)[: len(size)], turn, flip), pixel_type)
    moving = sitk.Cast(scene((32,) * len(size), 1.1, -60, shift=1), pixel_type)
    command(fixed, moving)

    transform = sitk.ReadTransform("out/transform.tfm")
    result = json.loads(Path("out/result.json").read_text())
    assert result["metric"] == pytest.approx(itk_metric(fixed, moving, transform), rel=1e-4)
    assert result["metric"] < result["initial_metric"] / 2
    table = np.genfromtxt("out/metrics.csv", delimiter=",", names=True)
    assert table["iteration"].tolist() == list(range(21))
    assert table["metric"][result["best_iteration"]] == pytest.approx(result["metric"])

    registered = sitk.ReadImage("out/Registered.mhd")
    expected = sitk.Resample(moving, fixed, transform, sitk.sitkLinear, 0, registered.GetPixelID())
    assert np.abs(sitk.GetArrayFromImage(registered - expected)).max() < 1e-4
    assert np.any(sitk.GetArrayFromImage(registered) % 1)  # not cut down to integers
    assert matplotlib.image.imread("out/registration.png").std() > 0.1


def test_options_reach_the_papers_optimizer(command, pair):
    command(*pair, "--out out --optimizer itk_adam --learning-rate 0.25 --iterations 1 --grid 5")
    parameters = sitk.ReadTransform("out/transform.tfm").GetParameters()
    assert len(parameters) == 2 * 5 * 5
    assert np.median(np.abs(parameters)) == pytest.approx(0.25, rel=1e-4)


def test_earlier_output_is_kept(command, pair, capsys):
    command(*pair)
    first, printed = contents("out"), capsys.readouterr().out
    command(*pair)
    assert capsys.readouterr().out.splitlines()[-3:] == printed.splitlines()[-3:]
    for images, options in [(pair, "--out out --b1 0.5"), ((pair[0], pair[1] + 1), "--out out")]:
        with pytest.raises(SystemExit, match="already holds"):
            command(*images, options)
    assert contents("out") == first


def test_other_images_of_the_same_geometry_reuse_the_compiled_step(pair, tmp_path):
    cached = []
    for level in (0, 1):
        paths = [tmp_path / f"{name}-{level}.mha" for name in ("fixed", "moving")]
        for image, path in zip(pair, paths, strict=True):
            sitk.WriteImage(image + level, path)
        subprocess.run(
            [
                sys.executable,
                "-c",
                "from mc_experiments.cli import main; main()",
                "register",
                *paths,
            ],
            env=os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"},
            cwd=tmp_path,
            check=True,
        )
        cached.append(list(tmp_path.glob("mc-optax/compiled/jit_step-*-cache")))
    assert len(cached[0]) == 1
    assert cached[1] == cached[0]


def test_a_strangers_file_is_kept(command, pair):
    Path("transform.tfm").write_text("mine")
    with pytest.raises(SystemExit, match=r"already holds transform\.tfm"):
        command(*pair, "--out .")
    assert Path("transform.tfm").read_text() == "mine"


def test_other_settings_get_another_default_folder(command, pair):
    command(*pair, "--iterations 0")
    command(*pair, "--iterations 1")
    assert len(list(Path("runs").glob("register-fixed-moving-adam-*/result.json"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--optimizer adamm", "itk_adam, adam, adam_mc"),
        ("--grid 3", "grid must be from 4"),
        ("--grid 100000", "grid must be from 4 to 1448"),
        ("--iterations -1", "iterations must be"),
        ("--b2 1", "b2 must be"),
        ("--learning-rate nan", "learning rate must be"),
        ("--learning-rate 500", "pushed most samples outside"),
    ],
)
def test_bad_options_leave_no_output(command, pair, options, message):
    with pytest.raises(SystemExit, match=message):
        command(*pair, f"--out out {options}")
    assert not Path("out").exists()


def test_images_that_do_not_match(command, pair, scene):
    fixed, moving = pair
    with pytest.raises(SystemExit, match="fixed one is 2D and the moving one 3D"):
        command(fixed, scene((8, 8, 8)))
    moving.SetOrigin((1000, 0))
    with pytest.raises(SystemExit, match="do not overlap"):
        command(fixed, moving)
