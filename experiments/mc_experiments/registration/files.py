"""Reading an image file, with one message for whatever is wrong with it."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import SimpleITK as sitk

from mc_experiments.errors import UserError
from mc_experiments.registration.damage import is_complete
from mc_experiments.registration.images import check_image, check_size

STDERR = 2
CUT_OFF = "its pixel data is cut off or damaged."


def read_image(path: str | Path) -> sitk.Image:
    """The grey 2D or 3D image in a file of any format that SimpleITK reads."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with _native_stderr() as log:
        try:
            reader.SetImageIO(reader.GetImageIOFromFileName(str(path)))
            reader.ReadImageInformation()
            check_size(reader.GetSize(), str(path))
            if not is_complete(path, reader):
                raise UserError(f"cannot read {path}: {CUT_OFF}")
            image = reader.Execute()
        except RuntimeError as error:
            raise UserError(f"cannot read {path}: {_cause(error, _text(log))}") from None
        complaints = _text(log)
    if "Failed to read directory at offset" in complaints:  # a TIFF that has lost its last pages
        raise UserError(f"cannot read {path}: {CUT_OFF}")
    sys.stderr.write(complaints)
    if reader.GetImageIO() == "BMPImageIO":  # ITK expands even a grey palette to RGB
        pixels = np.atleast_3d(sitk.GetArrayViewFromImage(image))
        if pixels.shape[-1] > 1 and (pixels == pixels[..., :1]).all():
            image = sitk.VectorIndexSelectionCast(image, 0)
    check_image(image, str(path))
    return image


def _cause(error: RuntimeError, complaints: str) -> str:
    # MetaImage's exception quotes a stale errno. What it prints is the true cause.
    if re.search("cannot open data file", complaints, re.IGNORECASE):
        return "the data file that it names (ElementDataFile) is missing or unreadable."
    if "data not read completely" in complaints:
        return CUT_OFF
    if "Unable to determine ImageIO" in str(error):
        return "it is cut off, unreadable, or not in an image format that SimpleITK knows."
    detail = re.sub(r".*ERROR: (\w+ ?\(\w+\): )?", "", str(error), flags=re.DOTALL)
    return f"it is cut off or damaged ({' '.join(detail.split())})."


@contextlib.contextmanager
def _native_stderr() -> Iterator[IO[bytes]]:
    """Collect what ITK's C libraries print."""
    with tempfile.TemporaryFile() as log:
        original = os.dup(STDERR)
        os.dup2(log.fileno(), STDERR)
        try:
            yield log
        finally:
            os.dup2(original, STDERR)
            os.close(original)


def _text(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")
