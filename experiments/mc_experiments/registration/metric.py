"""ITK's mean squares metric with linear interpolation, and its exact gradient.

The control grid follows the fixed image's axes, so the spline is one small matrix product an axis.
Everything here is in NumPy's axis order, and positions are continuous indices of the moving image.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import SimpleITK as sitk

from mc_experiments.registration.bspline import ControlGrid
from mc_experiments.registration.images import index_to_physical

SLAB_PIXELS = 2**19  # the fixed image is visited in slabs of this size, which bounds the memory
FAR_OUTSIDE = -1e9  # the position of the rows that fill up the last slab

# By default GPUs and TPUs round the factors of a product, too coarsely for pixel positions.
tensordot = functools.partial(jnp.tensordot, precision="highest")


class Axis(NamedTuple):
    """What each index along one axis of the fixed image contributes to a pixel's position."""

    basis: jax.Array  # (indices, control points)
    offsets: jax.Array  # (indices, dim); their sum over the axes is the undeformed position


class Slab(NamedTuple):
    """Consecutive rows (2D) or slices (3D) of the fixed image."""

    pixels: jax.Array
    first_axis: Axis


class Problem(NamedTuple):
    slabs: Slab  # stacked
    other_axes: list[Axis]
    moving: jax.Array
    physical_to_moving: jax.Array


class Evaluation(NamedTuple):
    metric: jax.Array
    gradient: jax.Array
    samples: jax.Array  # the number of fixed pixels that land in the moving image


def prepare(grid: ControlGrid, moving: sitk.Image) -> Problem:
    """Put the images and their geometry on the device."""
    fixed = grid.image
    physical_to_moving = np.linalg.inv(index_to_physical(moving))[::-1]
    origin = physical_to_moving @ np.subtract(fixed.GetOrigin(), moving.GetOrigin())
    strides = (physical_to_moving @ index_to_physical(fixed)).T[::-1]

    # The metric ignores a common level, which would only use up the digits of float32.
    level = sitk.GetArrayViewFromImage(fixed).mean(dtype=np.float64)
    fixed_pixels, moving_pixels = (
        np.subtract(view, level, out=np.empty(view.shape, np.float32))
        for view in map(sitk.GetArrayViewFromImage, (fixed, moving))
    )
    first, *others = (
        (basis, np.outer(np.arange(len(basis)), stride))
        for basis, stride in zip(grid.bases(), strides, strict=True)
    )
    rows = math.ceil(len(fixed_pixels) / math.ceil(fixed_pixels.size / SLAB_PIXELS))

    def split(array: np.ndarray, fill: float = 0) -> jax.Array:
        padding = [(0, -len(array) % rows)] + [(0, 0)] * (array.ndim - 1)
        return _put(
            np.pad(array, padding, constant_values=fill).reshape(-1, rows, *array.shape[1:])
        )

    basis, offsets = first
    return Problem(
        Slab(split(fixed_pixels), Axis(split(basis), split(offsets + origin, FAR_OUTSIDE))),
        [Axis(*map(_put, axis)) for axis in others],
        _put(moving_pixels),
        _put(physical_to_moving),
    )


def evaluate(coefficients: jax.Array, problem: Problem) -> Evaluation:
    """The mean over the samples that land inside the moving image. NaN if there are none."""

    def add_slab(sums: Evaluation, slab: Slab) -> tuple[Evaluation, None]:
        differentiate = jax.value_and_grad(_sum_of_squares, has_aux=True)
        (squares, samples), gradient = differentiate(coefficients, slab, problem)
        return jax.tree.map(jnp.add, sums, Evaluation(squares, gradient, samples)), None

    zeros = Evaluation(jnp.float32(0), jnp.zeros_like(coefficients), jnp.int32(0))
    (squares, gradient, samples), _ = jax.lax.scan(add_slab, zeros, problem.slabs)
    return Evaluation(squares / samples, gradient / samples, samples)


def mean_squares(coefficients: jax.Array, problem: Problem) -> jax.Array:
    """The metric alone, for line searches. Differentiating it takes no more memory."""
    constant = jax.lax.stop_gradient(coefficients)
    metric, gradient, _ = evaluate(constant, problem)
    return metric + jnp.sum(gradient * (coefficients - constant))


def _put(array: np.ndarray) -> jax.Array:
    return jax.device_put(np.asarray(array, np.float32))


def _sum_of_squares(
    coefficients: jax.Array, slab: Slab, problem: Problem
) -> tuple[jax.Array, jax.Array]:
    axes = [slab.first_axis, *problem.other_axes]
    position, inside = [], jnp.bool_(True)
    for k, displacement in enumerate(tensordot(problem.physical_to_moving, coefficients, 1)):
        for axis in axes:
            displacement = tensordot(displacement, axis.basis, (0, 1))
        index = displacement + sum(jnp.ix_(*(axis.offsets[:, k] for axis in axes)))
        inside &= (index >= -0.5) & (index < problem.moving.shape[k] - 0.5)
        position.append(index)
    residual = jnp.where(inside, _interpolate(problem.moving, position) - slab.pixels, 0)
    return jnp.sum(residual**2), jnp.sum(inside, dtype=jnp.int32)


def _interpolate(image: jax.Array, position: Sequence[jax.Array]) -> jax.Array:
    """Linear interpolation, constant beyond the outer pixel centres."""
    corner, steps = jnp.int32(0), []
    for axis, (index, size) in enumerate(zip(position, image.shape, strict=True)):
        if size > 1:
            index = jnp.clip(index, 0, size - 1)
            lower = jnp.clip(index.astype(jnp.int32), 0, size - 2)
            stride = math.prod(image.shape[axis + 1 :])
            corner += lower * stride
            steps.append((stride, index - lower))

    def blend(corner: jax.Array, steps: list[tuple[int, jax.Array]]) -> jax.Array:
        if not steps:
            pixels = image.ravel().at[corner]
            return pixels.get(mode="promise_in_bounds", wrap_negative_indices=False)
        (stride, fraction), *rest = steps
        low, high = blend(corner, rest), blend(corner + stride, rest)
        return low + fraction * (high - low)

    return blend(corner, steps)
