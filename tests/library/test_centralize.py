import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import mc_optax as mc
from tests.library.support import at, every_rule, random_tree, steps

TREE = random_tree(shapes={"conv": (3, 3, 2, 4), "dense": (4, 1), "bias": (4,), "one": (1,)})


def apply(transformation, tree):
    return transformation.update(tree, transformation.init(tree))[0]


def centred(**axes):
    """TREE, with the named leaves centred over the given axes."""
    return TREE | {k: TREE[k] - TREE[k].mean(axis, keepdims=True) for k, axis in axes.items()}


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        (None, {"conv": None, "dense": None, "bias": None}),
        (-1, {"conv": 3, "bias": 0}),
        (slice(-1), {"conv": (0, 1, 2), "dense": 0}),
        ({"conv": (0, 1), "dense": (), "bias": None, "one": 0}, {"conv": (0, 1), "bias": 0}),
        (
            lambda tree: jax.tree.map(lambda x: () if x.ndim == 1 else 0, tree),
            {"conv": 0, "dense": 0},
        ),
    ],
)
def test_axes(axis, expected):
    actual = apply(mc.centralize_first_moment(axis), TREE)
    chex.assert_trees_all_close(actual, centred(**expected), atol=1e-6)


@pytest.mark.parametrize(
    ("output_axis", "expected"),
    [
        (-1, {"conv": (0, 1, 2), "dense": 0}),
        (0, {"conv": (1, 2, 3)}),
        ({"conv": 2, "dense": 1, "bias": 0, "one": 0}, {"conv": (0, 1, 3), "dense": 0}),
    ],
)
def test_gradient_centralization(output_axis, expected):
    actual = apply(mc.centralize_gradients(output_axis), TREE)
    chex.assert_trees_all_close(actual, centred(**expected), atol=1e-6)


@every_rule
def test_stacked_layers_get_what_separate_layers_would(rule):
    grads = random_tree(8, 3)
    transform = mc.centralize_first_moment({"blocks": slice(1, None), "head": None})
    actual, _ = steps(rule(moment_transform=transform), {"blocks": grads, "head": grads})
    chex.assert_trees_all_close(actual["head"], steps(rule(), grads)[0], atol=1e-5)
    for layer in range(3):
        expected, _ = steps(rule(), at(grads, np.s_[:, layer]))
        chex.assert_trees_all_close(at(actual["blocks"], np.s_[:, layer]), expected, atol=1e-5)


def test_axes_held_in_a_callable_module():
    with jax.numpy_dtype_promotion("standard"):
        layer = eqx.nn.Linear(3, 2, key=jax.random.key(0))
    result = apply(mc.centralize_first_moment(jax.tree.map(lambda _: -1, layer)), layer)
    np.testing.assert_allclose(result.weight.mean(-1), 0, atol=1e-7)


def test_the_mean_of_a_large_half_precision_leaf_does_not_overflow():
    leaf = jnp.tile(jnp.array([99.0, 101.0], jnp.float16), 50_000)
    assert set(apply(mc.centralize_first_moment(), leaf).tolist()) == {-1, 1}


def test_momentum_sgd_with_centralization():
    optimizer = optax.chain(optax.trace(0.5), mc.centralize_first_moment(), optax.scale(-1.0))
    updates, _ = steps(optimizer, jnp.array([[1.0, 3.0], [4.0, 0.0]]))
    assert updates.tolist() == [[1, -1], [-1.5, 1.5]]
