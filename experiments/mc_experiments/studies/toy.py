"""The paper's Figure 2: paths down a bowl with two wells."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.optimize
from matplotlib.figure import Figure

import mc_optax as mc
from mc_experiments.reporting.markdown import table
from mc_experiments.reporting.pictures import COLOURS

WELL_WIDTH = 0.2  # Equation 7 prints 2, with which the wells merge into one
STARTS, STARTS_DRAWN, STEPS = 100, 4, 1000
RATE, REACH = 0.02, 1.5
ARRIVED = 0.01  # a path that ends this near a minimum has reached it

OPTIMIZERS: dict[str, tuple[optax.GradientTransformation, dict]] = {
    "momentum SGD": (optax.sgd(RATE / 2, momentum=0.9), {"color": "C1", "lw": 1}),
    "Adam": (optax.adam(RATE), {"color": COLOURS[""], "lw": 4}),
    "AdamGC": (
        optax.chain(mc.centralize_gradients(), optax.adam(RATE)),
        {"color": "lightgreen", "ls": ":"},
    ),
    "AdamMC, published": (mc.adam_mc(RATE, max_shift=None), {"color": COLOURS["_mc_paper"]}),
    "AdamMC, our default": (mc.adam_mc(RATE), {"color": COLOURS["_mc"]}),
}

Paths = Mapping[str, np.ndarray]  # by optimizer: (start, step, coordinate)


def height(point: jax.Array) -> jax.Array:
    x, y = point[..., 0], point[..., 1]
    right, left = (jnp.exp(-((x - centre) ** 2 + y**2) / WELL_WIDTH) for centre in (1, -1))
    return x**2 + y**2 - 2 * right - 3 * left


def minima() -> np.ndarray:
    function = jax.jit(jax.value_and_grad(height))
    return np.array([scipy.optimize.minimize(function, [x, 0], jac=True).x for x in (-1, 1)])


def trace(seed: int) -> Paths:
    starts = np.random.default_rng(seed).uniform(-REACH, REACH, (STARTS, 2)).astype(np.float32)
    return {name: _descend(optimizer, starts) for name, (optimizer, _) in OPTIMIZERS.items()}


def _descend(optimizer: optax.GradientTransformation, starts: np.ndarray) -> np.ndarray:
    def step(carry: tuple, _: None) -> tuple[tuple, jax.Array]:
        point, state = carry
        update, state = optimizer.update(jax.grad(height)(point), state)
        return (point + update, state), point

    def path(start: jax.Array) -> jax.Array:
        return jax.lax.scan(step, (start, optimizer.init(start)), length=STEPS + 1)[1]

    return np.asarray(jax.jit(jax.vmap(path))(starts))


def distances(ends: np.ndarray) -> np.ndarray:
    """To the nearest minimum."""
    return np.linalg.norm(ends[:, None] - minima(), axis=-1).min(1)


def tabulate(paths: Paths) -> str:
    rows = []
    for name, path in paths.items():
        ends = jnp.asarray(path[:, -1])
        length = np.linalg.norm(np.diff(path, axis=1), axis=-1).sum(1)
        distance, slope = distances(path[:, -1]), jax.vmap(jax.grad(height))(ends)
        measures = length, height(ends), distance, np.abs(slope[:, 0] - slope[:, 1])
        arrived = f"{np.sum(distance < ARRIVED)} of {len(path)}"
        rows.append([name, *(f"{np.median(values):.3f}" for values in measures), arrived])
    header = ["Optimizer", "Path length", "Final value", "Distance to a minimum"]
    header += ["Gap between the partial derivatives", f"Ends within {ARRIVED} of a minimum"]
    return f"Medians over {STARTS} starts, after {STEPS:,} steps.\n\n{table(header, rows)}"


def draw(paths: Paths) -> Figure:
    figure = Figure(figsize=(13, 3.9), layout="constrained")
    side = np.linspace(-1.15 * REACH, 1.15 * REACH, 200)
    grid = jnp.stack(jnp.meshgrid(side, side), -1)
    slopes = jax.vmap(jax.vmap(jax.grad(height)))(grid)
    for start, axes in enumerate(figure.subplots(1, STARTS_DRAWN, sharey=True)):
        axes.contour(side, side, height(grid), 18, colors="0.85", linewidths=0.7)
        axes.contour(side, side, slopes[..., 0] - slopes[..., 1], [0], colors="pink")
        for name, (_, style) in OPTIMIZERS.items():
            x, y = paths[name][start].T
            axes.plot(x, y, label=name, marker="o", markevery=[-1], **style)
        axes.plot([], color="pink", label="equal partial derivatives")
        axes.plot(*minima().T, "k+", markersize=14, label="minima")
        axes.text(x[0], y[0], "S", ha="center", va="center", bbox={"boxstyle": "circle", "fc": "w"})
        axes.set(xlim=side[[0, -1]], ylim=side[[0, -1]], aspect="equal")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure
