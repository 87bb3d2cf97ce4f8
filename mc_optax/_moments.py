"""The transformation behind every `scale_by_*`: it keeps the moments and applies a rule."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike, DTypeLike

from mc_optax import _rules
from mc_optax._centralize import RemoveMeans, centralize_first_moment
from mc_optax._checks import check_moment_dtype, checked_number, empty_state
from mc_optax._precision import load, widen, zero_moment
from mc_optax._scalars import Scalars

State: TypeAlias = optax.ScaleByAdamState | optax.ScaleByBeliefState


def scale_by_rule(
    rule: _rules.Rule,
    state_type: type[State],
    *,
    nesterov: bool,
    mu_dtype: DTypeLike | None,
    nu_dtype: DTypeLike | None,
    moment_transform: optax.GradientTransformation | None,
    max_shift: ArrayLike | None,
    **numbers: ArrayLike,
) -> optax.GradientTransformationExtraArgs:
    """`numbers` are `b1`, `b2`, `eps`, `eps_root` and, to rectify the step, `threshold`."""
    if max_shift is not None:
        numbers["max_shift"] = max_shift
    numbers = {name: checked_number(name, value) for name, value in numbers.items()}
    check_moment_dtype("mu_dtype", mu_dtype)
    check_moment_dtype("nu_dtype", nu_dtype)
    if moment_transform is None:
        moment_transform = centralize_first_moment()
    if not isinstance(moment_transform, optax.GradientTransformation):
        raise TypeError(
            f"moment_transform must be an optax.GradientTransformation, not {moment_transform!r}."
        )
    transform = optax.with_extra_args_support(moment_transform)

    def init(params: optax.Params) -> State:
        empty_state(transform, params)
        return state_type(
            count=jnp.zeros([], jnp.int32),
            mu=jax.tree.map(lambda param: zero_moment(param, mu_dtype), params),
            nu=jax.tree.map(lambda param: zero_moment(param, nu_dtype), params),
        )

    def update(
        updates: optax.Updates, state: State, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, State]:
        for path, nu in jax.tree.leaves_with_path(state.nu):
            check_moment_dtype(f"state.nu{jax.tree_util.keystr(path)}", nu.dtype)
        count = optax.safe_increment(state.count)
        scalars = Scalars.at(count, numbers, nesterov)
        # A leaf whose gradient is None gets no update and keeps its moments.
        grads = _map_present(jnp.asarray, updates)
        mu = _map_present(partial(_rules.first_moment, scalars, count), grads, state.mu)
        params = None if params is None else _map_present(lambda _, param: param, grads, params)

        def shift(tree: optax.Updates) -> optax.Updates:
            """What `transform` takes from the leaves, in a shape that broadcasts to them."""
            if isinstance(transform.update, RemoveMeans):
                return transform.update.means(tree)
            tree = jax.tree.map(lambda x, grad: load(x, widen(grad.dtype)), tree, grads)
            result, _ = transform.update(tree, empty_state(transform, tree), params, **extra_args)
            return jax.tree.map(lambda x, y: x - y.astype(x.dtype), tree, result)

        look_ahead = partial(jax.tree.map, partial(_rules.direction, scalars))
        mu_shift = direction_shift = shift(mu)
        if nesterov and isinstance(transform.update, RemoveMeans):
            # Means are linear, so the look-ahead moment itself need not be kept in memory.
            direction_shift = look_ahead(mu_shift, shift(grads))
        elif nesterov:
            direction_shift = shift(look_ahead(mu, grads))

        results = _map_present(
            lambda *row: _rules.step(rule, scalars, count, _rules.Leaf(*row[:-1]), row[-1]),
            *(grads, mu, state.nu, mu_shift, direction_shift, grads if params is None else params),
        )
        steps, nu = (_map_present(lambda _, pair, i=i: pair[i], grads, results) for i in (0, 1))
        return steps, state_type(count, _or_else(mu, state.mu), _or_else(nu, state.nu))

    return optax.GradientTransformationExtraArgs(init, update)


def _map_present(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map` that gives None wherever `tree` has None, whatever `others` have there."""
    return jax.tree.map(
        lambda leaf, *rest: None if leaf is None else function(leaf, *rest),
        *(tree, *others),
        is_leaf=lambda node: node is None,
    )


def _or_else(tree: Any, fallback: Any) -> Any:
    return jax.tree.map(
        lambda new, old: old if new is None else new, tree, fallback, is_leaf=lambda x: x is None
    )
