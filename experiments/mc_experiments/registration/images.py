"""The geometry of an image, and which images can be registered."""

import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from mc_experiments.errors import UserError

MAX_PIXELS = 1024**3  # pixels are indexed with int32


def direction(image: sitk.Image) -> np.ndarray:
    """The image's axes in physical space, one a column."""
    return np.reshape(image.GetDirection(), (image.GetDimension(), -1))


def index_to_physical(image: sitk.Image) -> np.ndarray:
    return direction(image) * image.GetSpacing()


def check_size(size: Sequence[int], name: str) -> None:
    if len(size) not in (2, 3):
        raise UserError(f"{name} is {len(size)}D. Only 2D and 3D images can be registered.")
    if math.prod(size) > MAX_PIXELS:
        raise UserError(f"{name} has {math.prod(size):,} pixels. The limit is {MAX_PIXELS:,}.")


def check_finite(pixels: np.ndarray, name: str) -> None:
    if count := pixels.size - np.count_nonzero(np.isfinite(pixels)):
        raise UserError(f"{name} has NaN or infinite pixels ({count:,} of {pixels.size:,}).")


def check_image(image: sitk.Image, name: str) -> None:
    check_size(image.GetSize(), name)
    pixel_type = image.GetPixelIDTypeAsString()
    if pixel_type.startswith(("vector", "complex")):
        raise UserError(
            f"{name} has colour or other multi-channel pixels ({pixel_type}). "
            "Convert it to grey levels."
        )
    pixels = sitk.GetArrayViewFromImage(image)
    check_finite(pixels, name)
    if pixels.min() == pixels.max():
        raise UserError(f"{name} is blank: every pixel is {pixels.min()}.")


def check_pair(fixed: sitk.Image, moving: sitk.Image) -> None:
    check_image(fixed, "the fixed image")
    check_image(moving, "the moving image")
    if fixed.GetDimension() != moving.GetDimension():
        raise UserError(
            f"the images differ in dimension: the fixed one is {fixed.GetDimension()}D "
            f"and the moving one {moving.GetDimension()}D."
        )


def resample(
    moving: sitk.Image, reference: sitk.Image, transform: sitk.Transform, outside: float = 0.0
) -> sitk.Image:
    """`moving` on the grid of `reference`, in the smallest float type that holds its pixels."""
    is_wide = np.result_type(sitk.GetArrayViewFromImage(moving), np.float32) == np.float64
    pixel_type = sitk.sitkFloat64 if is_wide else sitk.sitkFloat32
    return sitk.Resample(moving, reference, transform, sitk.sitkLinear, outside, pixel_type)
