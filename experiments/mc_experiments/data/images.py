"""One image, from its file to a square of RGB bytes."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from mc_experiments.errors import reading


def decode(file: Path | IO[bytes], name: object) -> np.ndarray:
    """The image as a viewer shows it, upright and on white where it is transparent."""
    with reading(f"the image {name}"), Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode in ("I", "F"):
            raise ValueError("32-bit pixels have no fixed range. Save it with 8 or 16 bits.")
        if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert("RGB"))


def fit(image: np.ndarray, size: int) -> np.ndarray:
    """The largest central square, resized."""
    if image.shape[:2] == (size, size):
        return image
    return np.asarray(ImageOps.fit(Image.fromarray(image), (size, size), Image.Resampling.BICUBIC))
