"""The default is safe where the published formula is not."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mc_optax as mc
from tests.library.support import NAMESAKES, at, every_rule, minimize, steps, three_aliases

B1, B2 = 0.9, 0.999


def uneven_gradients(seed, offset=0.3):
    """Twelve steps of coordinates whose scales span four decades."""
    noise = np.random.default_rng(seed).normal(offset, 1, (12, 64))
    return jnp.asarray(noise * np.logspace(-4, 0, 64), jnp.float32)


@functools.cache
def jitted_steps(rule):
    """Guarded, published and plain steps, each from the guarded optimizer's state."""

    def compare(grads):
        guarded, states = steps(rule(), grads)
        before = at(states, slice(-1))
        others = rule(max_shift=None), rule(moment_transform=optax.identity())
        published, plain = (jax.vmap(other.update)(grads[1:], before)[0] for other in others)
        return guarded[1:], published, plain, states

    return jax.jit(compare)


def shift_and_limit(rule, grads, states):
    """From the second step on, in float64. AdaBelief's `eps_root` is too small to matter here."""
    grads, mu, nu = (np.asarray(x, np.float64) for x in (grads, states.mu, states.nu))
    t = np.arange(2, len(grads) + 1)[:, None]
    sample = grads - mu if rule is mc.scale_by_belief else grads
    spread = B2 * nu[:-1] + (1 - B2) * sample[1:] ** 2
    return mu[1:].mean(1, keepdims=True) / (1 - B1**t), 0.25 * np.sqrt(spread / (1 - B2**t))


@every_rule
@given(seed=st.integers(0, 1000))
def test_within_the_limit_the_step_is_the_published_one(rule, seed):
    grads = uneven_gradients(seed)
    guarded, published, _, states = jitted_steps(rule)(grads)
    shift, limit = shift_and_limit(rule, grads, states)
    within = abs(shift) <= limit
    assert 0 < within.mean() < 1
    np.testing.assert_allclose(guarded[within], published[within], rtol=1e-5, atol=1e-6)


@every_rule
@given(seed=st.integers(0, 1000), offset=st.floats(-3, 3))
def test_the_guard_bounds_what_centralization_adds(rule, seed, offset):
    grads = uneven_gradients(seed, offset)
    guarded, published, plain, states = jitted_steps(rule)(grads)
    bound = np.full(guarded.shape, 0.25)
    if rule is mc.scale_by_radam:
        bound[:4] = shift_and_limit(rule, grads, states)[1][:4]  # steps 2 to 5 are not divided
    if rule is mc.scale_by_belief:
        bound += 0.05 * (0.25 + abs(np.asarray(plain)))  # the shift also enters the divisor
    assert (abs(guarded - plain) <= bound * 1.0001).all()
    assert (abs(published - plain) > bound).any()


@pytest.mark.parametrize("nesterov", [False, True])
@every_rule
def test_the_guard_follows_its_formula(rule, nesterov):
    grads, eps_root = uneven_gradients(0), 1e-8
    actual, _ = steps(rule(eps=1e-8, eps_root=eps_root, nesterov=nesterov), grads)

    def guard(moment, limit):
        shift = moment.mean()
        return moment - np.where(abs(shift) <= limit, shift, limit**2 / shift)

    m = v = 0
    for t, g in enumerate(np.asarray(grads, np.float64), start=1):
        k1, k2 = 1 - B1**t, 1 - B2**t
        m = B1 * m + (1 - B1) * g
        if rule is mc.scale_by_belief:
            spread = B2 * v + (1 - B2) * (g - m) ** 2 + eps_root * (1 - k2 / (1 - B2))
            limit = 0.25 * np.sqrt(np.maximum(spread, 0) / k2)
            v = B2 * v + (1 - B2) * (g - k1 * guard(m / k1, limit)) ** 2 + eps_root
            divisor = np.sqrt(v / k2) + 1e-8
        else:
            v = B2 * v + (1 - B2) * g**2
            limit, divisor = 0.25 * np.sqrt(v / k2), np.sqrt(v / k2 + eps_root) + 1e-8
        if rule is mc.scale_by_radam:
            top = 2 / (1 - B2) - 1
            rho = top - 2 * t * B2**t / k2
            r = abs((rho - 4) * (rho - 2) * top / ((top - 4) * (top - 2) * rho)) ** 0.5
            divisor = (divisor - 1e-8 + 1e-8 / k2**0.5) / r if rho >= 5 else 1
        moment = B1 * m / (1 - B1 ** (t + 1)) + (1 - B1) * g / k1 if nesterov else m / k1
        np.testing.assert_allclose(actual[t - 1], guard(moment, limit) / divisor, 1e-4, 1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"eps_root": 1e-8}, {"nesterov": True, "nu_dtype": jnp.bfloat16}], ids=str
)
@every_rule
def test_a_coordinate_that_never_had_a_gradient_stays_put(rule, options):
    grads = np.random.default_rng(0).normal(1, 1, (3000, 4)) * np.logspace(1, -12, 3000)[:, None]
    updates, _ = steps(rule(**options), jnp.asarray(grads, jnp.float32).at[:, 0].set(0))
    assert not updates[:, 0].any()
    assert updates[:, 1:].any()


@pytest.mark.parametrize("max_shift", [0.25, None])
@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
@three_aliases
def test_a_scalar_parameter_trains(alias, shape, max_shift):
    optimizer = alias(0.05, max_shift=max_shift)
    found = minimize(optimizer, lambda x, _: ((x - 3) ** 2).sum(), jnp.zeros(shape), 1000)
    np.testing.assert_allclose(found, 3, atol=1e-2)


def held_out_losses(optimizers, loss, params, count):
    """`loss` draws a new batch from its key."""
    key = jax.random.key(0)
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return [
            loss(
                minimize(o, lambda p, i: loss(p, jax.random.fold_in(key, i), 64), params, count),
                jax.random.key(1),
                4096,
            )
            for o in optimizers
        ]


def normal(seed, *shape):
    return jnp.asarray(np.random.default_rng(seed).normal(size=shape), jnp.float32)


@three_aliases
def test_a_relu_mlp_trains_as_well_as_under_optax(alias):
    centres = normal(0, 10, 32)

    def loss(params, key, batch):
        labels = jnp.arange(batch) % 10
        inputs = jax.nn.relu(centres[labels] + jax.random.normal(key, (batch, 32)))
        hidden = jax.nn.relu(inputs.at[:, :4].set(0) @ params["w1"] + params["b1"])
        return optax.softmax_cross_entropy_with_integer_labels(hidden @ params["w2"], labels).mean()

    params = {"w1": normal(1, 32, 64) / 6, "b1": normal(2, 64) - 1, "w2": normal(3, 64, 10) / 8}
    ours, optaxs = held_out_losses([alias(3e-3), NAMESAKES[alias](3e-3)], loss, params, 1000)
    assert ours < optaxs + 0.01 < 0.1  # from 2.3


@three_aliases
def test_an_embedding_model_trains_as_well_as_under_optax(alias):
    frequencies = -1.2 * jnp.log(jnp.arange(1.0, 301))

    def loss(params, key, batch):
        tokens = jax.random.categorical(key, frequencies, shape=(batch,))
        logits = params["embedding"][tokens] @ params["head"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens * 7 % 20).mean()

    params = {"embedding": normal(0, 300, 16) / 4, "head": normal(1, 16, 20) / 4}
    ours, optaxs = held_out_losses([alias(3e-3), NAMESAKES[alias](3e-3)], loss, params, 600)
    assert ours < 1.05 * optaxs < 1  # from 3.0


@three_aliases
def test_a_regression_with_a_large_common_offset_is_solved(alias):
    truth = 3 + normal(0, 20) / 10

    def loss(weights, key, batch):
        return jnp.mean((jax.random.normal(key, (batch, 20)) @ (weights - truth)) ** 2)

    optimizers = [alias(1e-2), alias(1e-2, max_shift=None)]
    ours, published = held_out_losses(optimizers, loss, jnp.zeros(20), 10_000)
    assert ours < 1e-2
    assert published > 100
