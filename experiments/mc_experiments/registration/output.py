"""The output folder of a registration. Nothing in it is ever replaced."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from mc_experiments.errors import UserError
from mc_experiments.registration.driver import Registration

IMAGE = "Registered.mhd"
TRANSFORM = "transform.tfm"
METRICS = "metrics.csv"
PICTURE = "registration.png"
RESULT = "result.json"
FILES = ("Registered.raw", IMAGE, TRANSFORM, METRICS, PICTURE, RESULT)

Config = dict[str, Any]


def fingerprint(image: sitk.Image) -> Config:
    return {
        "size": list(image.GetSize()),
        "spacing": list(image.GetSpacing()),
        "origin": list(image.GetOrigin()),
        "direction": list(image.GetDirection()),
        "pixel_type": image.GetPixelIDTypeAsString(),
        "sha256": hashlib.sha256(sitk.GetArrayViewFromImage(image).data).hexdigest(),
    }


def default_folder(name: str, config: Config) -> Path:
    return Path("runs", f"{name}-{hashlib.sha256(json.dumps(config).encode()).hexdigest():.8}")


def is_finished(folder: Path, config: Config) -> bool:
    """Whether the folder holds the whole output for the same images and settings."""
    if not all((folder / name).is_file() for name in FILES):
        return False
    try:
        return _read_result(folder)["config"] == config
    except (ValueError, KeyError, TypeError):  # someone else's file
        return False


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move to `folder` if all goes well."""
    _refuse_to_overwrite(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as stage:
            yield Path(stage)
            _refuse_to_overwrite(folder)  # another run may have finished meanwhile
            for name in FILES:
                Path(stage, name).rename(folder / name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def write(folder: Path, config: Config, result: Registration) -> None:
    """Write all of `FILES` but the picture."""
    try:
        sitk.WriteImage(result.registered, str(folder / IMAGE))
        sitk.WriteTransform(result.transform, str(folder / TRANSFORM))
    except RuntimeError as error:
        raise UserError(f"cannot write the output: {str(error).splitlines()[-1]}") from None
    rows = enumerate(zip(result.metrics, result.overlaps, strict=True))
    lines = [f"{iteration},{metric:.9g},{overlap:.6g}\n" for iteration, (metric, overlap) in rows]
    (folder / METRICS).write_text("".join(["iteration,metric,overlap\n", *lines]))
    record = {
        "initial_metric": result.metrics[0],
        "metric": result.metric,
        "best_iteration": result.best_iteration,
        "overlap": result.overlaps[result.best_iteration],
        "config": config,
    }
    (folder / RESULT).write_text(json.dumps(record, indent=2) + "\n")


def summary(folder: Path) -> str:
    result = _read_result(folder)
    return (
        "Mean squares: {initial_metric:.6g} before, {metric:.6g} after, over {overlap:.0%} of the "
        "fixed image\nKept iteration {best_iteration} of {config[iterations]}, the lowest\n"
        "Output: {folder}"
    ).format(folder=folder, **result)


def _read_result(folder: Path) -> Config:
    return json.loads((folder / RESULT).read_text())


def _refuse_to_overwrite(folder: Path) -> None:
    for name in FILES:
        if os.path.lexists(folder / name):
            raise UserError(
                f"{folder} already holds {name} from another run. "
                "Choose another --out, or remove the earlier output."
            )
