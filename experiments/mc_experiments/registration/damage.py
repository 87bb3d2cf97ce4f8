"""Damage that SimpleITK lets through.

For several formats it makes up the pixels of a cut-off file, and in NIfTI it reads NaN as zero.
"""

import gzip
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mc_experiments.errors import UserError
from mc_experiments.registration.images import check_finite

NIFTI_FLOAT_CODES = ("16", "64")
JPEG_START_OF_SCAN, JPEG_END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def is_complete(path: Path, header: sitk.ImageFileReader) -> bool:
    """Whether the file holds all the pixels of the header that has been read from it."""
    check = COMPLETENESS_CHECKS.get(header.GetImageIO())
    try:
        return check is None or check(path, header)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _content(path: Path) -> bytes:
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix.lower() == ".gz" else content


def _pixel_bytes(header: sitk.ImageFileReader) -> int:
    pixel = sitk.Image([1, 1], header.GetPixelID(), header.GetNumberOfComponents())
    return math.prod(header.GetSize()) * sitk.GetArrayViewFromImage(pixel).nbytes


def _nifti_part(path: Path, suffix: str) -> Path:
    """The `.hdr` or the `.img` of a pair, either of which may be zipped, or else the one file."""
    stem, is_pair = re.subn(r"\.(hdr|img)(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    if not is_pair:
        return path
    names = [stem + case(suffix + end) for case in (str.lower, str.upper) for end in ("", ".gz")]
    for part in map(path.with_name, names):
        if part.exists():
            return part
    raise UserError(f"cannot read {path}: its data file {names[0]} is missing.")


def _nifti(path: Path, header: sitk.ImageFileReader) -> bool:
    header_path, data_path = _nifti_part(path, ".hdr"), _nifti_part(path, ".img")
    content = _content(data_path)
    start = int(float(header.GetMetaData("vox_offset")))
    count, width = math.prod(header.GetSize()), int(header.GetMetaData("bitpix")) // 8
    if len(content) < start + count * width:
        return False
    if header.GetMetaData("datatype") in NIFTI_FLOAT_CODES:
        raw_header = content if header_path == data_path else _content(header_path)
        order = "<" if raw_header[0] else ">"  # a header opens with its own small length
        check_finite(np.frombuffer(content, f"{order}f{width}", count, start), str(path))
    return True


def _vtk(path: Path, header: sitk.ImageFileReader) -> bool:
    content = _content(path)
    preamble = re.search(rb"\nSCALARS[^\n]*\n(LOOKUP_TABLE[^\n]*\n)?", content, re.IGNORECASE)
    if preamble is None:  # colours or vectors, which are refused anyway
        return True
    if content.split(b"\n", 3)[2].strip().upper() == b"ASCII":
        return len(content[preamble.end() :].split()) >= math.prod(header.GetSize())
    return len(content) >= preamble.end() + _pixel_bytes(header)


def _mrc(path: Path, header: sitk.ImageFileReader) -> bool:
    content = _content(path)
    extension = min(int.from_bytes(content[92:96], order) for order in ("little", "big"))
    return len(content) >= 1024 + extension + _pixel_bytes(header)


def _gipl(path: Path, header: sitk.ImageFileReader) -> bool:
    return len(_content(path)) >= 256 + _pixel_bytes(header)


def _bmp(path: Path, header: sitk.ImageFileReader) -> bool:
    content = _content(path)
    return len(content) >= int.from_bytes(content[2:6], "little")


def _jpeg(path: Path, header: sitk.ImageFileReader) -> bool:
    content = _content(path)
    return content.rfind(JPEG_END_OF_IMAGE) > content.rfind(JPEG_START_OF_SCAN)


COMPLETENESS_CHECKS: dict[str, Callable[[Path, sitk.ImageFileReader], bool]] = {
    "NiftiImageIO": _nifti,
    "VTKImageIO": _vtk,
    "MRCImageIO": _mrc,
    "GiplImageIO": _gipl,
    "BMPImageIO": _bmp,
    "JPEGImageIO": _jpeg,
}
