"""The scalars that all leaves share at one step, computed without cancellation."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

# The Taylor series of `1 - x / expm1(x)`, highest power first: exact to 1e-13 below the limit.
SERIES = (1 / 1209600, 0, -1 / 30240, 0, 1 / 720, 0, -1 / 12, 1 / 2, 0)
SERIES_LIMIT = 0.2


class Decay(NamedTuple):
    """The weights of an exponential moving average: `b` and `1 - b`."""

    old: jax.Array
    new: jax.Array

    @classmethod
    def of(cls, b: ArrayLike) -> Self:
        # A Python number is subtracted in float64, before it is rounded.
        new = jnp.asarray(1 - b, float)
        # A traced `b` that has rounded to 1 cannot be refused; take the limit, a plain average.
        return cls(jnp.asarray(b, float), jnp.where(new == 0, jnp.finfo(new).epsneg / 2, new))

    def average(self, moment: jax.Array, sample: jax.Array) -> jax.Array:
        return self.old * moment + self.new * sample

    def rate(self) -> jax.Array:
        """`-log(b)`, kept finite at `b = 0`."""
        return -jnp.log1p(-jnp.minimum(self.new, 1 - jnp.finfo(self.new).epsneg))

    def correction(self, t: jax.Array) -> jax.Array:
        """`1 - b**t`."""
        return -jnp.expm1(-self.rate() * t)


class Scalars(NamedTuple):
    """Every rule steps by `gain * c / (sqrt(nu_gain * v + eps_root) + eps)`."""

    b1: Decay
    b2: Decay
    look_ahead: Decay | None  # Nesterov's mix of moment and gradient
    gain: jax.Array
    nu_gain: jax.Array
    eps: jax.Array
    eps_root: jax.Array
    gathered: jax.Array  # what adding `eps_root` to `v` at every step has come to
    allowance: jax.Array | None  # a shift of `m` is within its limit if `shift**2 <= allowance * v`

    @classmethod
    def at(cls, count: jax.Array, numbers: Mapping[str, ArrayLike], nesterov: bool) -> Self:
        t = count.astype(float)
        b1, b2 = Decay.of(numbers["b1"]), Decay.of(numbers["b2"])
        k1, k2 = b1.correction(t), b2.correction(t)
        given = {name: jnp.asarray(value, float) for name, value in numbers.items()}
        gain, nu_gain, eps, eps_root = 1 / k1, 1 / k2, given["eps"], given["eps_root"]
        gathered = eps_root * k2 / b2.new
        if "threshold" in given:
            adapts, r = _rectification(b2, t, given["threshold"])
            gain = jnp.where(adapts, r * gain, gain)
            nu_gain, eps_root = jnp.where(adapts, nu_gain, 0), jnp.where(adapts, eps_root, 0)
            eps = jnp.where(adapts, eps / jnp.sqrt(k2), 1)
        look_ahead = Decay(b1.old * k1 / b1.correction(t + 1), b1.new) if nesterov else None
        allowance = (given["max_shift"] * k1) ** 2 / k2 if "max_shift" in given else None
        return cls(b1, b2, look_ahead, gain, nu_gain, eps, eps_root, gathered, allowance)

    def astype(self, dtype: DTypeLike) -> Self:
        return jax.tree.map(lambda scalar: scalar.astype(jnp.finfo(dtype).dtype), self)


def _rectification(b2: Decay, t: jax.Array, threshold: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether RAdam adapts its step at `t`, and its factor `r` if it does."""
    # rho_inf - 2 t b2^t / (1 - b2^t), whose two terms are both near 2 / (1 - b2), rearranged.
    rate = b2.rate()
    rho = 1 + 2 * (_shortfall(rate * t) - _shortfall(rate)) / rate
    adapts = rho >= threshold
    rho, rho_inf = (jnp.where(adapts, value, 5) for value in (rho, 2 / b2.new - 1))
    return adapts, jnp.sqrt((rho - 4) / (rho_inf - 4) * (rho - 2) / (rho_inf - 2) * rho_inf / rho)


def _shortfall(x: jax.Array) -> jax.Array:
    """`1 - x / expm1(x)`."""
    small, large = jnp.minimum(x, SERIES_LIMIT), jnp.maximum(x, SERIES_LIMIT)
    series = jnp.zeros_like(x)
    for coefficient in SERIES:
        series = series * small + coefficient
    return jnp.where(x < SERIES_LIMIT, series, 1 + large * jnp.exp(-large) / jnp.expm1(-large))
