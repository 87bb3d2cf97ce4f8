"""Stateless transformations that remove a mean."""

import dataclasses
import math
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from mc_optax._precision import inexact, widen

Axes = int | tuple[int, ...] | slice | None
PerLeaf = Any  # a tree of settings that is a prefix of the parameters, or a function to one


def centralize_first_moment(
    axis: Axes | PerLeaf = None, *, axis_name: Hashable | PerLeaf = None
) -> optax.GradientTransformationExtraArgs:
    """Remove each leaf's mean: `x - mean(x)`.

    A mean over a single element would freeze it, so such a leaf is left as it is.

    Args:
        axis: The axes to average over: `None` for all, an integer, a tuple, or a slice of each
            leaf's axes. `slice(-1)` centres each filter of a Flax kernel and leaves vectors alone;
            `slice(1, None)` centres each of the layers stacked for `scan`.
        axis_name: Inside `shard_map` or `pmap`, the name or names of the mapped axes over which
            the averaged axes are split.

    Like an Optax mask, either argument may also be a tree that gives a value for each leaf or
    subtree, or a function from the parameters to such a tree.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> moment = jnp.array([[1.0, 2.0], [3.0, 6.0]])
        >>> centre = mc.centralize_first_moment()
        >>> centre.update(moment, centre.init(moment))[0].tolist()
        [[-2.0, -1.0], [0.0, 3.0]]
        >>> per_filter = mc.centralize_first_moment(slice(-1))
        >>> per_filter.update(moment, per_filter.init(moment))[0].tolist()
        [[-1.0, -2.0], [1.0, 2.0]]

    References:
        Sadu, Dubey and Sreeja, Moment Centralization based Gradient Descent Optimizers for
        Convolutional Neural Networks, 2022.
    """

    def mean(path: str, leaf: jax.Array, axis: Axes, axis_name: Hashable) -> jax.Array:
        return _mean(leaf, _resolve("axis", axis, path, leaf), axis_name)

    return _centralization(mean, axis=axis, axis_name=axis_name)


def centralize_gradients(output_axis: int | PerLeaf = -1) -> optax.GradientTransformationExtraArgs:
    """Gradient centralization (GC): remove each output unit's mean from leaves of rank 2 or more.

    A unit with a single input would freeze, so it is left as it is.

    Args:
        output_axis: The axis of the output units: -1 in Flax and Haiku, 0 in Equinox and PyTorch.
            It may also be a tree of axes, or a function from the parameters to one.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> grads = {"kernel": jnp.array([[1.0], [3.0]]), "bias": jnp.array([1.0, 3.0])}
        >>> centre = mc.centralize_gradients()
        >>> centred, _ = centre.update(grads, centre.init(grads))
        >>> centred["kernel"].tolist(), centred["bias"].tolist()
        ([[-1.0], [1.0]], [1.0, 3.0])

    References:
        Yong, Huang, Hua and Zhang, Gradient Centralization: A New Optimization Technique for Deep
        Neural Networks, 2020.
    """

    def mean(path: str, leaf: jax.Array, output_axis: int) -> jax.Array:
        if leaf.ndim < 2:
            return _mean(leaf, (), None)
        outputs = _resolve("output_axis", output_axis, path, leaf)
        return _mean(leaf, tuple(i for i in range(leaf.ndim) if i not in outputs), None)

    return _centralization(mean, output_axis=output_axis)


@dataclasses.dataclass(frozen=True, eq=False)
class RemoveMeans:
    """The `update` of a centralization. It also offers the means themselves, which are small."""

    mean: Callable[..., jax.Array]  # of (path, leaf, that leaf's settings)
    settings: dict[str, PerLeaf]

    def means(self, tree: optax.Updates) -> optax.Updates:
        leaves, structure = jax.tree.flatten_with_path(tree)
        columns = [_spread(name, setting, tree) for name, setting in self.settings.items()]
        means = [
            self.mean(jax.tree_util.keystr(path), jnp.asarray(leaf), *row)
            for (path, leaf), *row in zip(leaves, *columns, strict=True)
        ]
        return jax.tree.unflatten(structure, means)

    def __call__(
        self, updates: optax.Updates, state: optax.OptState, params: Any = None, **_: Any
    ) -> tuple[optax.Updates, optax.OptState]:
        return jax.tree.map(_subtract, updates, self.means(updates)), state


def _centralization(
    mean: Callable[..., jax.Array], **settings: PerLeaf
) -> optax.GradientTransformationExtraArgs:
    update = RemoveMeans(mean, settings)

    def init(params: optax.Params) -> optax.EmptyState:
        if jax.tree.leaves(params):
            # Report wrong axes now, and not at the first update.
            jax.eval_shape(update.means, params)
        return optax.EmptyState()

    return optax.GradientTransformationExtraArgs(init, update)


@jax.jit(static_argnums=(1, 2))
def _mean(leaf: jax.Array, axes: tuple[int, ...], axis_name: Hashable) -> jax.Array:
    """The mean in float32 or wider, or zero if there are not two elements to average."""
    size = math.prod(leaf.shape[axis] for axis in axes)
    if axes and axis_name is not None:
        size *= jax.lax.axis_size(axis_name)
    if size < 2:
        return jnp.zeros((), widen(leaf.dtype))
    if leaf.dtype != widen(leaf.dtype):
        # If the sum shared its conversion with the step, XLA would write a widened copy.
        leaf = jax.lax.optimization_barrier(leaf)
    total = jnp.sum(leaf, axes, widen(leaf.dtype), keepdims=len(axes) < leaf.ndim)
    if axis_name is not None:
        total = jax.lax.psum(total, axis_name)
    # Unlike the division in `jnp.mean`, a product needs no kernel of its own.
    return total * (1 / size)


def _subtract(leaf: jax.Array, mean: jax.Array) -> jax.Array:
    return (jnp.asarray(leaf, mean.dtype) - mean).astype(inexact(jnp.result_type(leaf)))


def _resolve(argument: str, axes: Axes, path: str, leaf: jax.Array) -> tuple[int, ...]:
    """The non-negative axes of `leaf` that `axes` names."""
    available = range(leaf.ndim)
    if axes is None or isinstance(axes, slice):
        return tuple(available[axes or slice(None)])
    try:
        resolved = tuple(available[axis] for axis in (axes if isinstance(axes, tuple) else [axes]))
        if len(set(resolved)) == len(resolved):
            return resolved
    except (IndexError, TypeError):
        pass
    raise ValueError(
        f"{argument}={axes!r} does not name distinct axes of the leaf params{path}, "
        f"which has shape {leaf.shape}."
    )


def _spread(argument: str, setting: PerLeaf, tree: optax.Updates) -> list[Any]:
    """One value of the setting for each leaf of `tree`."""

    def is_value(node: Any) -> bool:
        return node is None or (type(node) is tuple and all(isinstance(x, int | str) for x in node))

    # An Equinox module that holds settings is callable too, but it is no leaf.
    if callable(setting) and jax.tree_util.all_leaves([setting]):
        setting = setting(tree)
    values, structure = jax.tree.flatten(setting, is_leaf=is_value)
    try:
        subtrees = structure.flatten_up_to(tree)  # type: ignore[attr-defined]
    except ValueError as error:
        raise ValueError(f"{argument} is not a prefix of the parameter tree: {error}") from None
    return [
        v for v, subtree in zip(values, subtrees, strict=True) for _ in jax.tree.leaves(subtree)
    ]
