"""Damage that SimpleITK lets through.

For several formats it makes up the pixels of a cut-off file, and in NIfTI it reads NaN as zero.
"""

import gzip
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mc_experiments.errors import UserError
from mc_experiments.registration.images import check_finite

CUT_OFF_COMPLAINTS = "Premature end of JPEG file|Failed to read directory at offset"
NIFTI_FLOAT_CODES = ("16", "64")


def check_intact(path: Path, image_io: str, image: sitk.Image, complaints: str) -> None:
    """Refuse an image that ITK's class `image_io` has read from `path`, printing `complaints`."""
    is_complete = COMPLETENESS_CHECKS.get(image_io, lambda path, image: True)
    try:
        intact = is_complete(path, image) and not re.search(CUT_OFF_COMPLAINTS, complaints)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        intact = False
    if not intact:
        raise UserError(f"cannot read {path}: its pixel data is cut off or damaged.")


def _content(path: Path) -> bytes:
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix.lower() == ".gz" else content


def _pixel_bytes(image: sitk.Image) -> int:
    return sitk.GetArrayViewFromImage(image).nbytes


def _nifti_part(path: Path, suffix: str) -> Path:
    """The `.hdr` or the `.img` of a pair, either of which may be zipped, or else the one file."""
    stem, is_pair = re.subn(r"\.(hdr|img)(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    if not is_pair:
        return path
    names = [stem + case(suffix + end) for case in (str.lower, str.upper) for end in ("", ".gz")]
    return next(part for part in map(path.with_name, names) if part.exists())


def _nifti(path: Path, image: sitk.Image) -> bool:
    header_path, data_path = _nifti_part(path, ".hdr"), _nifti_part(path, ".img")
    content = _content(data_path)
    start = int(float(image.GetMetaData("vox_offset")))
    count, width = image.GetNumberOfPixels(), int(image.GetMetaData("bitpix")) // 8
    if len(content) < start + count * width:
        return False
    if image.GetMetaData("datatype") in NIFTI_FLOAT_CODES:
        header = content if header_path == data_path else _content(header_path)
        order = "<" if header[0] else ">"  # a header opens with its own small length
        check_finite(np.frombuffer(content, f"{order}f{width}", count, start), str(path))
    return True


def _vtk(path: Path, image: sitk.Image) -> bool:
    content = _content(path)
    header = re.search(rb"\nSCALARS[^\n]*\n(LOOKUP_TABLE[^\n]*\n)?", content, re.IGNORECASE)
    if header is None:  # colours or vectors, which are refused anyway
        return True
    if content.split(b"\n", 3)[2].strip().upper() == b"ASCII":
        return len(content[header.end() :].split()) >= image.GetNumberOfPixels()
    return len(content) >= header.end() + _pixel_bytes(image)


def _mrc(path: Path, image: sitk.Image) -> bool:
    content = _content(path)
    extension = min(int.from_bytes(content[92:96], order) for order in ("little", "big"))
    return len(content) >= 1024 + extension + _pixel_bytes(image)


def _gipl(path: Path, image: sitk.Image) -> bool:
    return len(_content(path)) >= 256 + _pixel_bytes(image)


def _bmp(path: Path, image: sitk.Image) -> bool:
    content = _content(path)
    return len(content) >= int.from_bytes(content[2:6], "little")


COMPLETENESS_CHECKS: dict[str, Callable[[Path, sitk.Image], bool]] = {
    "NiftiImageIO": _nifti,
    "VTKImageIO": _vtk,
    "MRCImageIO": _mrc,
    "GiplImageIO": _gipl,
    "BMPImageIO": _bmp,
}
