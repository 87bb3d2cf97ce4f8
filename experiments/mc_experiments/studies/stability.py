"""Why the default is guarded: each rule plain, as published and guarded, on ordinary models."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import mc_optax as mc
from mc_experiments.reporting.markdown import table
from mc_experiments.reporting.pictures import COLOURS
from mc_experiments.studies.tasks import Task

Factory = Callable[..., optax.GradientTransformation]

RULES: dict[str, tuple[Factory, Factory, str]] = {
    "Adam": (optax.adam, mc.adam_mc, "o-"),
    "RAdam": (optax.radam, mc.radam_mc, "s--"),
    "AdaBelief": (optax.adabelief, mc.adabelief_mc, "^:"),
}
VARIANTS = {"Optax": COLOURS[""], "published": COLOURS["_mc_paper"], "default": COLOURS["_mc"]}
LARGEST_RATIO, LARGEST_STEP = 2000, 1e10  # that the picture shows


class Outcome(NamedTuple):
    """Each has the shape (rates, seeds)."""

    loss: np.ndarray  # on the test set
    largest_step: np.ndarray  # of any coordinate, in learning rates
    guarded: np.ndarray  # percent of all coordinates' steps that the guard changed


Outcomes = Mapping[tuple[str, str, str], Outcome]  # by task, rule and variant


def measure(
    task: Task, rule: str, variant: str, rates: Sequence[float], seeds: int, steps: int
) -> Outcome:
    plain, guarded, _ = RULES[rule]
    published: Factory = functools.partial(guarded, max_shift=None)
    make: Factory = {"Optax": plain, "published": published}.get(variant, guarded)

    def run(rate: jax.Array, seed: jax.Array, examples: tuple) -> tuple[jax.Array, ...]:
        def step(carry: tuple, chosen: jax.Array) -> tuple[tuple, tuple]:
            params, state = carry
            grads = jax.grad(task.loss)(params, tuple(x[chosen] for x in examples))
            updates, following = make(1.0).update(grads, state, params)
            unguarded = published(1.0).update(grads, state)[0] if make is guarded else updates
            changed = jax.tree.map(lambda a, b: ~jnp.isclose(a, b, 1e-4, 1e-5), updates, unguarded)
            facts = optax.tree.norm(updates, "inf"), optax.tree.sum(changed)
            return (optax.tree.add_scale(params, rate, updates), following), facts

        start, order = jax.random.split(jax.random.key(seed))
        params = task.model.init(start, examples[0][:1])
        batches = jax.random.randint(order, (steps, task.batch_size), 0, len(examples[0]))
        (params, _), (sizes, counts) = jax.lax.scan(step, (params, make(1.0).init(params)), batches)
        share = 100 * counts.mean() / optax.tree.size(params) * (make is guarded)
        return task.loss(params, task.test), sizes.max(), share

    compiled = jax.jit(run)
    results = np.array([[compiled(r, seed, task.train) for seed in range(seeds)] for r in rates])
    return Outcome(*np.where(np.isnan(results), np.inf, results).transpose(2, 0, 1))


def tabulate(outcomes: Outcomes, rates: Sequence[float]) -> str:
    rows = []
    for task, rule in dict.fromkeys(key[:2] for key in outcomes):
        trio = [outcomes[task, rule, variant] for variant in VARIANTS]
        for index, rate in enumerate(rates):
            losses = (f"{np.median(outcome.loss[index]):.3g}" for outcome in trio)
            sizes = (f"{outcome.largest_step[index].max():.2g}" for outcome in trio)
            rows.append(
                [task, rule, rate, *losses, *sizes, f"{trio[-1].guarded[index].mean():.1f}%"]
            )
    header = ["Task", "Rule", "Rate"]
    header += [f"{kind}, {variant}" for kind in ("Loss", "Largest step") for variant in VARIANTS]
    return (
        "The test loss is the median over seeds. The largest step is that of any coordinate and "
        "seed, in learning rates. The guard's share is of all coordinates' steps.\n\n"
        + table([*header, "Guard acts"], rows)
    )


def draw(outcomes: Outcomes, rates: Sequence[float]) -> Figure:
    tasks = list(dict.fromkeys(key[0] for key in outcomes))
    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplots(
        3, len(tasks), sharex=True, sharey="row", squeeze=False, height_ratios=(3, 2, 1.5)
    )
    for (task, rule, variant), outcome in outcomes.items():
        loss, size, share = panels[:, tasks.index(task)]
        style = RULES[rule][2]
        look = {"color": VARIANTS[variant], "lw": 3 if variant == "Optax" else 1.2, "ms": 4}
        ratio = np.median(outcome.loss, 1) / np.median(outcomes[task, rule, "Optax"].loss, 1)
        loss.loglog(rates, ratio.clip(max=LARGEST_RATIO), style, **look)
        size.loglog(rates, outcome.largest_step.max(1).clip(max=LARGEST_STEP), style, **look)
        if variant == "default":
            share.semilogx(rates, outcome.guarded.mean(1), style, **look)
        loss.set_title(task)
        share.set(xlabel="learning rate", ylim=(-5, 105))
    labels = (
        f"test loss over Optax's\n(cut off at {LARGEST_RATIO:,})",
        f"largest step over the rate\n(cut off at {LARGEST_STEP:.0e})",
        "steps that the\nguard changes, %",
    )
    for axes, label in zip(panels[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    for axes in panels.flat:
        axes.grid(alpha=0.3)
    keys = itertools.chain(
        (Line2D([], [], color=colour, lw=3, label=name) for name, colour in VARIANTS.items()),
        (Line2D([], [], color="k", marker=s[0], ls=s[1:], label=n) for n, (*_, s) in RULES.items()),
    )
    figure.legend(handles=list(keys), loc="outside lower center", ncols=6)
    return figure
