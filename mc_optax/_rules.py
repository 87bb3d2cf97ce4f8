"""The mathematics of one leaf: the moments, the guard and the step.

The two stages are jitted, so that leaves of one shape are traced once and an eager call is fused.
They mix real scalars with complex leaves, which strict promotion would refuse.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mc_optax._precision import inexact, load, store, widen
from mc_optax._scalars import Scalars


class Leaf(NamedTuple):
    grad: jax.Array
    mu: jax.Array  # already updated
    nu: jax.Array  # not yet updated
    mu_shift: jax.Array  # what `moment_transform` takes from `mu`
    direction_shift: jax.Array  # and from `direction`


class SecondMoment(NamedTuple):
    nu: jax.Array
    spread: jax.Array | None  # the guard's yardstick, if that is not `nu`
    eps_root: jax.Array | float  # still to be added under the root


Rule = Callable[[Scalars, Leaf], SecondMoment]


def adam(s: Scalars, leaf: Leaf) -> SecondMoment:
    return SecondMoment(s.b2.average(leaf.nu, _square(leaf.grad)), None, s.eps_root)


def belief(s: Scalars, leaf: Leaf) -> SecondMoment:
    residual = leaf.grad - leaf.mu
    # The limit comes from gradients alone. Where there were none, the gathered `eps_root` is taken
    # off twice, so that no rounding error is left to count as one.
    spread = s.b2.average(leaf.nu, _square(residual)) + s.eps_root
    spread = jnp.maximum(spread - jnp.where(leaf.mu == 0, 2 * s.gathered, s.gathered), 0)
    nu = s.b2.average(leaf.nu, _square(residual + _guard(s, leaf.mu_shift, spread)))
    return SecondMoment(nu + s.eps_root, spread, 0.0)


@jax.jit
@jax.numpy_dtype_promotion("standard")
def first_moment(s: Scalars, count: jax.Array, grad: jax.Array, mu: jax.Array) -> jax.Array:
    """The new first moment, as it is stored."""
    dtype = widen(grad.dtype)
    return store(s.astype(dtype).b1.average(load(mu, dtype), load(grad, dtype)), mu.dtype, count)


def direction(s: Scalars, mu: jax.Array, grad: jax.Array) -> jax.Array:
    """What the step follows, before bias correction: `mu`, or Nesterov's look-ahead."""
    dtype = widen(grad.dtype)
    mu, look_ahead = load(mu, dtype), s.astype(dtype).look_ahead
    with jax.numpy_dtype_promotion("standard"):
        return mu if look_ahead is None else look_ahead.average(mu, load(grad, dtype))


@jax.jit(static_argnums=0)
@jax.numpy_dtype_promotion("standard")
def step(
    rule: Rule, s: Scalars, count: jax.Array, leaf: Leaf, param: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The step, in the type of `leaf.grad + param`, and the new second moment as it is stored."""
    dtype = widen(leaf.grad.dtype)
    s = s.astype(dtype)
    real = s.gain.dtype
    wide = Leaf(*(load(x, real if name == "nu" else dtype) for name, x in leaf._asdict().items()))
    nu, spread, eps_root = rule(s, wide)
    stored = store(nu, leaf.nu.dtype, count)
    # Going on from the stored value spares XLA from keeping the old moment.
    nu = load(stored, real)
    shift = _guard(s, wide.direction_shift, nu if spread is None else spread)
    centred = direction(s, wide.mu, wide.grad) - shift
    scaled = s.gain * centred / (_root(s.nu_gain * nu + eps_root) + s.eps)
    return scaled.astype(inexact(jnp.result_type(leaf.grad, param))), stored


def _guard(s: Scalars, shift: jax.Array, spread: jax.Array) -> jax.Array:
    """`shift` where it is within its limit `L`, and `shift * (L / shift)**2` elsewhere."""
    if s.allowance is None:
        return shift
    size = jnp.maximum(jnp.abs(shift), 2 * jnp.finfo(spread).tiny ** 0.5)
    faded = spread * (s.allowance * shift / size / size)
    return jnp.where(jnp.abs(faded) < jnp.abs(shift), faded, shift)


def _square(x: jax.Array) -> jax.Array:
    return (x * x.conj()).real


def _root(x: jax.Array) -> jax.Array:
    """A square root whose derivative at zero is zero."""
    tiny = jnp.finfo(x).tiny
    return jnp.sqrt(jnp.where(x < tiny, tiny, x))
