"""One optimizer step, jitted with donated buffers, beside Optax and PyTorch."""

import functools
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import mc_optax as mc
from benchmarks.section import Section
from benchmarks.timing import WARM_STEPS, race, torch_can_compete
from benchmarks.trees import TREES
from mc_experiments.reporting.markdown import table

ALIASES = {
    "adam_mc": (mc.adam_mc, optax.adam, "adam"),
    "adamw_mc": (mc.adamw_mc, optax.adamw, "adam"),
    "radam_mc": (mc.radam_mc, optax.radam, "radam"),
    "adabelief_mc": (mc.adabelief_mc, optax.adabelief, "adabelief"),
    "adam_mc, bfloat16 moments": (
        functools.partial(mc.adam_mc, mu_dtype=jnp.bfloat16, nu_dtype=jnp.bfloat16),
        optax.adam,
        "adam",
    ),
}
FLOOR_BYTES = 32  # a parameter: the moment's mean forces a second pass over it
TRIALS = 3  # each compiles and allocates anew, as where the buffers lie can move a time by a third

Arrays = list[np.ndarray]


class JaxStep:
    def __init__(self, optimizer: optax.GradientTransformation, arrays: Arrays) -> None:
        def step(params: Any, state: Any, grads: Any) -> Any:
            updates, state = optimizer.update(grads, state, params)
            return optax.apply_updates(params, updates), state

        self.grads, params = jax.device_put(arrays), [jnp.array(x) for x in arrays]
        count = jnp.asarray(WARM_STEPS, jnp.int32)
        self.carry = params, optax.tree.set(optimizer.init(params), count=count)
        jax.clear_caches()
        started = time.perf_counter()
        self.step = jax.jit(step, donate_argnums=(0, 1)).lower(*self.carry, self.grads).compile()
        self.compile_seconds = time.perf_counter() - started
        self.scratch_megabytes = self.step.memory_analysis().temp_size_in_bytes / 1e6

    def __call__(self, count: int) -> None:
        for _ in range(count):
            self.carry = self.step(*self.carry, self.grads)
        jax.block_until_ready(self.carry)


class Trial(NamedTuple):
    step_seconds: float
    step_over_optax: float
    compile_seconds: float
    compile_over_optax: float
    peak_megabytes: float
    scratch_megabytes: float
    optax_scratch_megabytes: float


def trial(ours: JaxStep, theirs: JaxStep) -> Trial:
    step, their_step = race({"ours": ours, "Optax": theirs}).values()
    held = sum(x.nbytes for x in jax.tree.leaves([ours.carry, ours.grads])) / 1e6
    return Trial(
        *(step, step / their_step),
        *(ours.compile_seconds, ours.compile_seconds / theirs.compile_seconds),
        *(held + ours.scratch_megabytes, ours.scratch_megabytes, theirs.scratch_megabytes),
    )


def copy_bandwidth() -> float:
    """Bytes read and written a second, on arrays far larger than any cache."""
    source, target = jnp.ones(2**27), jnp.zeros(2**27)
    copy = jax.jit(lambda _, source: -source, donate_argnums=0, keep_unused=True)

    def run(count: int) -> None:
        nonlocal target
        for _ in range(count):
            target = copy(target, source)
        target.block_until_ready()

    return 2 * source.nbytes / race({"copy": run})["copy"]


def torch_seconds(arrays: Arrays) -> dict[str, dict[str, float]]:
    """By rule and peer."""
    rules = dict.fromkeys(rule for *_, rule in ALIASES.values())
    if not torch_can_compete():
        return {rule: {} for rule in rules}
    from benchmarks import torch_step

    fused = race({"fused PyTorch Adam": torch_step.fused_adam(arrays)})
    return {rule: race(torch_step.centralized(rule, arrays)) | fused for rule in rules}


def measure() -> Section:
    bandwidth, rng = copy_bandwidth(), np.random.default_rng(0)
    speed, cost, bars = [], [], {}
    for tree, shapes in TREES.items():
        arrays = [rng.standard_normal(shape, np.float32) for shape in shapes()]
        floor = FLOOR_BYTES * sum(array.size for array in arrays) / bandwidth
        in_torch = torch_seconds(arrays)
        for name, (alias, namesake, rule) in ALIASES.items():
            trials = [
                trial(JaxStep(alias(1e-3), arrays), JaxStep(namesake(1e-3), arrays))
                for _ in range(TRIALS)
            ]
            median = Trial(*np.median(trials, axis=0))
            step = median.step_seconds
            peers = {"Optax": step / median.step_over_optax} | in_torch[rule] | {"floor": floor}
            ratios = (f"{step / peer:.2f}" for peer in peers.values())
            speed.append([tree, name, f"{1e3 * step:.1f}", *ratios])
            cost.append([tree, name, *_costs(median)])
            bars.setdefault(tree, {key: peer / step for key, peer in peers.items()})
            print(*speed[-1], sep="  ", flush=True)
    costs = ["Compile, s", "Over Optax's", "Peak, MB", "Scratch, MB", "Optax's scratch, MB"]
    text = (
        f"Our time over each peer's, so under 1 we are faster: medians of {TRIALS} trials. "
        f"The floor is {FLOOR_BYTES} bytes a parameter at the measured "
        f"{bandwidth / 1e9:.0f} GB/s.\n\n"
        f"{table(['Tree', 'Optimizer', 'Step, ms', *peers], speed)}\n\n"
        "Compilation includes tracing. Peak memory is parameters, gradients, state and XLA's "
        f"scratch space.\n\n{table(['Tree', 'Optimizer', *costs], cost)}"
    )
    return Section("Optimizer step", text, bars)


def _costs(trial: Trial) -> list[str]:
    return [
        f"{trial.compile_seconds:.2f}",
        f"{trial.compile_over_optax:.2f}",
        f"{trial.peak_megabytes:.0f}",
        f"{trial.scratch_megabytes:.1f}",
        f"{trial.optax_scratch_megabytes:.1f}",
    ]
