"""The command's optimizers: the ITK paper's Adam, and rules fitted to the images' geometry."""

import functools
import math
from collections.abc import Callable

import numpy as np
import optax
import SimpleITK as sitk

import mc_optax as mc
from mc_experiments.errors import UserError, choose
from mc_experiments.registration import settings
from mc_experiments.registration.bspline import ORDER, ControlGrid
from mc_experiments.registration.images import direction
from mc_experiments.registration.metric import tensordot

Factory = Callable[..., optax.GradientTransformation]

FIRST_RATE = 1 / 7  # of the distance between control points
BELIEF_RATE = FIRST_RATE / 2  # AdaBelief's steps exceed its rate while the gradient is steady
HALVING_SHARE = 0.3  # of the run


def itk_adam(
    learning_rate: float = 0.1, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8
) -> optax.GradientTransformation:
    """Equations 1-3 of Ajani and Bharadwaj (2019): Adam with `eps` inside the root."""
    return optax.chain(
        mc.scale_by_adam(b1, b2, eps=0.0, eps_root=eps, moment_transform=optax.identity()),
        optax.scale_by_learning_rate(learning_rate),
    )


def falling_rate(iterations: int) -> optax.Schedule:
    """Level at first, then falling fast. A short run is the start of one of default length."""
    halving_step = HALVING_SHARE * max(iterations, settings.ITERATIONS)
    return lambda step: 1 / (1 + (step / halving_step) ** 3)


def fit_to_grid(
    rule: Factory,
    first_rate: float,
    grid: ControlGrid,
    iterations: int,
    learning_rate: float | None = None,
    b1: float = 0.6,
    b2: float = 0.9,
) -> optax.GradientTransformation:
    """`rule` with a falling rate, blind to the images' direction and units.

    It works along the fixed image's own axes, each with its own rate, so that the steps across a
    thin volume are short and a single slice stays in its plane.
    """
    image = grid.image
    cells = (np.array(image.GetSize()) - 1) * image.GetSpacing() / (grid.points - ORDER)
    rates = first_rate * cells if learning_rate is None else learning_rate * (cells > 0)
    variance = sitk.GetArrayViewFromImage(image).var(dtype=np.float64)
    return optax.chain(
        _mix_components((direction(image) * cells / variance).T),
        rule(falling_rate(iterations), b1=b1, b2=b2),
        _mix_components(direction(image) * rates),
    )


def _mix_components(matrix: np.ndarray) -> optax.GradientTransformation:
    return optax.stateless(lambda field, _: tensordot(matrix.astype(np.float32), field, 1))


RULES: dict[str, tuple[Factory, float]] = {
    "adam": (optax.adam, FIRST_RATE),
    "adam_mc": (mc.adam_mc, FIRST_RATE),
    "adam_mc_paper": (functools.partial(mc.adam_mc, max_shift=None), FIRST_RATE),
    "radam": (optax.radam, FIRST_RATE),
    "radam_mc": (mc.radam_mc, FIRST_RATE),
    "radam_mc_paper": (functools.partial(mc.radam_mc, max_shift=None), FIRST_RATE),
    "adabelief": (optax.adabelief, BELIEF_RATE),
    "adabelief_mc": (mc.adabelief_mc, BELIEF_RATE),
    "adabelief_mc_paper": (functools.partial(mc.adabelief_mc, max_shift=None), BELIEF_RATE),
}
OPTIMIZERS: dict[str, Factory] = {
    "itk_adam": lambda grid, iterations, **tuning: itk_adam(**tuning),
    **{name: functools.partial(fit_to_grid, *entry) for name, entry in RULES.items()},
}


def make_optimizer(
    name: str, grid: ControlGrid, iterations: int = settings.ITERATIONS, **tuning: float | None
) -> optax.GradientTransformation:
    """An entry of `OPTIMIZERS`. A `learning_rate`, `b1` or `b2` that is None keeps its default."""
    make = choose("optimizer", name, OPTIMIZERS)
    given = {key: value for key, value in tuning.items() if value is not None}
    for key, value in given.items():
        if key == "learning_rate" and not 0 < value < math.inf:
            raise UserError(f"the learning rate must be a positive number, but it is {value}.")
        if key != "learning_rate" and not 0 <= value < 1:
            raise UserError(f"{key} must be at least 0 and under 1, but it is {value}.")
    return make(grid, iterations, **given)
