"""ITK's cubic B-spline transform, laid over the fixed image.

Geometry is in ITK's order (x, y, z) and arrays are in NumPy's (z, y, x). The coefficients are
ITK's parameters: physical displacements from fixed to moving, shaped (dim, [nz,] ny, nx).
"""

import dataclasses

import numpy as np
import SimpleITK as sitk

from mc_experiments.errors import UserError

ORDER = 3
MARGIN = 0.625  # pixels from the outer pixel centres to the edge, as in ITK's initializer
MAX_CONTROL_POINTS = 128**3


@dataclasses.dataclass(frozen=True)
class ControlGrid:
    """`points` control points along each axis of `image`."""

    image: sitk.Image
    points: int

    def __post_init__(self) -> None:
        most = int((MAX_CONTROL_POINTS + 1) ** (1 / self.image.GetDimension()))
        if not ORDER < self.points <= most:
            raise UserError(f"grid must be from {ORDER + 1} to {most}, but it is {self.points}.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the coefficients."""
        dim = self.image.GetDimension()
        return (dim, *[self.points] * dim)

    @property
    def pixels_per_cell(self) -> np.ndarray:
        return (np.array(self.image.GetSize()) - 1 + 2 * MARGIN) / (self.points - ORDER)

    def bases(self) -> list[np.ndarray]:
        """For each array axis, the (pixels, points) matrix of the control points' weights."""
        bases = []
        for size, cell in zip(self.image.GetSize(), self.pixels_per_cell, strict=True):
            position = (np.arange(size) + MARGIN) / cell + 1
            distance = np.abs(position[:, None] - np.arange(self.points))
            outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
            bases.append((outer**3 - 4 * inner**3) / 6)
        return bases[::-1]

    def to_transform(self, coefficients: np.ndarray) -> sitk.BSplineTransform:
        # `BSplineTransformInitializer` places the same points, but reorders a turned image's axes.
        dim = self.image.GetDimension()
        cells = self.points - ORDER
        transform = sitk.BSplineTransform(dim, ORDER)
        transform.SetTransformDomainMeshSize([cells] * dim)
        transform.SetTransformDomainDirection(self.image.GetDirection())
        transform.SetTransformDomainPhysicalDimensions(
            (cells * self.pixels_per_cell * self.image.GetSpacing()).tolist()
        )
        transform.SetTransformDomainOrigin(
            self.image.TransformContinuousIndexToPhysicalPoint([-MARGIN] * dim)
        )
        transform.SetParameters(coefficients.ravel().tolist())
        return transform
