"""Registration as one function."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator

import jax
import numpy as np
import optax
import SimpleITK as sitk

from mc_experiments.errors import UserError
from mc_experiments.registration import settings
from mc_experiments.registration.bspline import ControlGrid
from mc_experiments.registration.images import check_pair, resample
from mc_experiments.registration.metric import Problem, evaluate, mean_squares, prepare
from mc_experiments.registration.optimizers import make_optimizer

MIN_OVERLAP = 0.25  # of the fixed image's pixels, as in ITK v3
MIN_KEPT = 0.5  # of the samples that were inside the moving image at the start


@dataclasses.dataclass(frozen=True)
class Registration:
    transform: sitk.BSplineTransform  # from fixed to moving points, at `best_iteration`
    registered: sitk.Image  # the moving image on the fixed grid, zero where it does not reach
    metrics: list[float]  # before the first iteration, and after each
    overlaps: list[float]  # the share of the fixed pixels that each of `metrics` is a mean over
    best_iteration: int

    @property
    def metric(self) -> float:
        """The mean squares of `transform`."""
        return self.metrics[self.best_iteration]


def register(
    fixed: sitk.Image,
    moving: sitk.Image,
    optimizer: optax.GradientTransformation | None = None,
    *,
    iterations: int = settings.ITERATIONS,
    grid: int = settings.GRID,
    on_iteration: Callable[[float], object] = lambda metric: None,
) -> Registration:
    """Find the cubic B-spline that minimizes the mean squares between two 2D or 3D images.

    Args:
        fixed: the image to align with. The control points follow its grid.
        moving: the image to deform, on any grid.
        optimizer: any Optax optimizer, line searches included. Its one parameter array holds
            ITK's parameters, in physical units. The default is Adam with a falling rate.
        iterations: steps of the optimizer. The one with the lowest metric gives the result.
        grid: control points along each axis.
        on_iteration: called with the metric after each step.

    Raises:
        UserError: if the input cannot be registered, or the run diverges.
    """
    check_pair(fixed, moving)
    if iterations < 0:
        raise UserError(f"iterations must be 0 or more, but it is {iterations}.")
    control_grid = ControlGrid(fixed, grid)
    if optimizer is None:
        optimizer = make_optimizer(settings.OPTIMIZER, control_grid, iterations)

    metrics: list[float] = []
    overlaps: list[float] = []
    best_iteration = 0
    steps = descend(control_grid, moving, optimizer)
    for iteration, (coefficients, metric, overlap) in zip(
        range(iterations + 1), steps, strict=False
    ):
        metrics.append(metric)
        overlaps.append(overlap)
        _check_progress(metric, overlaps)
        if iteration == 0 or metric < metrics[best_iteration]:
            best_iteration, best_coefficients = iteration, coefficients
        if iteration > 0:
            on_iteration(metric)
    transform = control_grid.to_transform(np.asarray(best_coefficients))
    registered = resample(moving, fixed, transform)
    return Registration(transform, registered, metrics, overlaps, best_iteration)


def descend(
    grid: ControlGrid, moving: sitk.Image, optimizer: optax.GradientTransformation
) -> Iterator[tuple[jax.Array, float, float]]:
    """Yield the coefficients, their metric and their overlap, from the identity on, without end."""
    update = optax.with_extra_args_support(optimizer).update

    @jax.jit
    def step(coefficients: jax.Array, state: optax.OptState, problem: Problem) -> tuple:
        metric, gradient, samples = evaluate(coefficients, problem)
        value_fn = functools.partial(mean_squares, problem=problem)
        updates, state = update(
            gradient, state, coefficients, value=metric, grad=gradient, value_fn=value_fn
        )
        return optax.apply_updates(coefficients, updates), state, metric, samples

    problem = prepare(grid, moving)
    coefficients = jax.device_put(np.zeros(grid.shape, np.float32))
    state = jax.jit(optimizer.init)(coefficients)
    while True:
        updated, state, metric, samples = step(coefficients, state, problem)
        yield coefficients, float(metric), int(samples) / grid.image.GetNumberOfPixels()
        coefficients = updated


def _check_progress(metric: float, overlaps: list[float]) -> None:
    iteration, start, now = len(overlaps) - 1, overlaps[0], overlaps[-1]
    if start < MIN_OVERLAP:
        raise UserError(
            f"the images do not overlap enough: {start:.1%} of the fixed image lies inside the "
            f"moving one, and {MIN_OVERLAP:.0%} is needed. Check their origins, spacings and "
            "directions, or crop the fixed image."
        )
    if now < MIN_KEPT * start:
        raise UserError(
            f"iteration {iteration} pushed most samples outside the moving image: the overlap fell "
            f"from {start:.0%} to {now:.0%}. Try a lower learning rate or another optimizer."
        )
    if not math.isfinite(metric):
        raise UserError("the squared differences overflow float32. Rescale the pixel values.")
