"""The picture of a registration: the three images, and the differences before and after."""

import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps
from matplotlib.figure import Figure

from mc_experiments.registration.images import resample

TITLES = ("Fixed", "Registered", "Moving", "Moving - fixed", "Registered - fixed")
MAX_PANEL_PIXELS = 400  # along a side
PANEL_INCHES = 2.4
MARGIN_INCHES = 0.4
UNCOVERED = "#e8d9a0"  # where the moving image does not reach


def save_picture(
    path: Path, fixed: sitk.Image, moving: sitk.Image, transform: sitk.Transform
) -> None:
    """Draw all on the fixed grid. A volume gets a row for each of its middle slices."""
    planes = _middle_planes(fixed)
    rows = [_panels(plane, moving, transform) for plane in planes]
    shapes = [_height_over_width(plane) for plane in planes]
    heights = np.clip(shapes, 0.25, 2) * PANEL_INCHES
    height = heights.sum() + 2.5 * MARGIN_INCHES
    figure = Figure(figsize=(len(TITLES) * PANEL_INCHES, height))
    margin = MARGIN_INCHES / height
    layout = {"left": 0.01, "right": 0.99, "top": 1 - margin, "bottom": 1.5 * margin}
    cells = figure.add_gridspec(
        len(rows), len(TITLES), height_ratios=heights, wspace=0.04, hspace=0.04, **layout
    )

    values = np.concatenate([row.reshape(len(TITLES), -1) for row in rows], axis=1)
    reach = np.nanmax(np.abs(values[3:]), initial=0) or 1
    groups = [  # the columns that share a colour bar
        (range(3), "gray", np.nanmin(values[:3]), np.nanmax(values[:3]), (0.1, 0.4)),
        (range(3, 5), "RdBu_r", -reach, reach, (0.65, 0.3)),
    ]
    for columns, name, low, high, (bar_left, bar_width) in groups:
        colours = colormaps[name].with_extremes(bad=UNCOVERED)
        for column in columns:
            for index, (row, shape) in enumerate(zip(rows, shapes, strict=True)):
                axes = figure.add_subplot(cells[index, column])
                shown = axes.imshow(
                    row[column], colours, vmin=low, vmax=high, extent=(0, 1, shape, 0)
                )
                axes.set_axis_off()
                if index == 0:
                    figure.text(
                        0.106 + 0.197 * column,
                        1 - 0.7 * margin,
                        TITLES[column],
                        ha="center",
                        size=12,
                    )
        bar = figure.add_axes((bar_left, 0.9 * margin, bar_width, 0.3 * margin))
        figure.colorbar(shown, bar, orientation="horizontal")
    figure.savefig(path, dpi=100)


def _middle_planes(image: sitk.Image) -> list[sitk.Image]:
    size = image.GetSize()
    thinned = [slice(None, None, math.ceil(n / MAX_PANEL_PIXELS)) for n in size]
    if len(size) == 2 or 1 in size:
        return [image[thinned]]
    return [
        image[[*thinned[:axis], slice(size[axis] // 2, size[axis] // 2 + 1), *thinned[axis + 1 :]]]
        for axis in (2, 1, 0)
    ]


def _height_over_width(plane: sitk.Image) -> float:
    size = np.array(plane.GetSize())
    lengths = (size * plane.GetSpacing())[size > 1]
    return lengths[-1] / lengths[0]


def _panels(plane: sitk.Image, moving: sitk.Image, transform: sitk.Transform) -> np.ndarray:
    """One array for each of `TITLES`."""
    identity = sitk.TranslationTransform(plane.GetDimension())
    images = [plane, *(resample(moving, plane, t, outside=np.nan) for t in (transform, identity))]
    fixed, after, before = (
        np.atleast_2d(sitk.GetArrayFromImage(image).squeeze()).astype(float) for image in images
    )
    return np.stack([fixed, after, before, before - fixed, after - fixed])
