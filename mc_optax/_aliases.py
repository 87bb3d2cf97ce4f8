"""Whole optimizers, each a drop-in for its Optax namesake."""

from typing import Any

import optax
from jax.typing import ArrayLike, DTypeLike

from mc_optax._transforms import MAX_SHIFT, scale_by_adam, scale_by_belief, scale_by_radam


def adam_mc(
    learning_rate: optax.ScalarOrSchedule,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
    mu_dtype: DTypeLike | None = None,
    *,
    nesterov: bool = False,
    nu_dtype: DTypeLike | None = None,
    moment_transform: optax.GradientTransformation | None = None,
    max_shift: ArrayLike | None = MAX_SHIFT,
) -> optax.GradientTransformationExtraArgs:
    """`optax.adam` with moment centralization. See `scale_by_adam` for equations and arguments.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.adam_mc(0.1)
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [0.105, -0.09, -0.092]
    """
    return optax.chain(
        scale_by_adam(
            b1,
            b2,
            eps,
            eps_root,
            nesterov=nesterov,
            mu_dtype=mu_dtype,
            nu_dtype=nu_dtype,
            moment_transform=moment_transform,
            max_shift=max_shift,
        ),
        optax.scale_by_learning_rate(learning_rate),
    )


def adamw_mc(
    learning_rate: optax.ScalarOrSchedule,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
    mu_dtype: DTypeLike | None = None,
    weight_decay: optax.ScalarOrSchedule = 1e-4,
    mask: Any = None,
    *,
    nesterov: bool = False,
    nu_dtype: DTypeLike | None = None,
    moment_transform: optax.GradientTransformation | None = None,
    max_shift: ArrayLike | None = MAX_SHIFT,
) -> optax.GradientTransformationExtraArgs:
    """`optax.adamw` with moment centralization: `adam_mc` with decoupled weight decay.

    The decay is not centred. `mask`, a tree of booleans or a function from the parameters to one,
    chooses the leaves that decay.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.adamw_mc(0.1, weight_decay=0.1)
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [0.095, -0.1, -0.102]
    """
    return optax.chain(
        scale_by_adam(
            b1,
            b2,
            eps,
            eps_root,
            nesterov=nesterov,
            mu_dtype=mu_dtype,
            nu_dtype=nu_dtype,
            moment_transform=moment_transform,
            max_shift=max_shift,
        ),
        optax.add_decayed_weights(weight_decay, mask),
        optax.scale_by_learning_rate(learning_rate),
    )


def radam_mc(
    learning_rate: optax.ScalarOrSchedule,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
    threshold: ArrayLike = 5.0,
    *,
    nesterov: bool = False,
    mu_dtype: DTypeLike | None = None,
    nu_dtype: DTypeLike | None = None,
    moment_transform: optax.GradientTransformation | None = None,
    max_shift: ArrayLike | None = MAX_SHIFT,
) -> optax.GradientTransformationExtraArgs:
    """`optax.radam` with moment centralization. See `scale_by_radam` for the equations.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.radam_mc(0.1)
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [0.21, -0.09, -0.12]
    """
    return optax.chain(
        scale_by_radam(
            b1,
            b2,
            eps,
            eps_root,
            threshold,
            nesterov=nesterov,
            mu_dtype=mu_dtype,
            nu_dtype=nu_dtype,
            moment_transform=moment_transform,
            max_shift=max_shift,
        ),
        optax.scale_by_learning_rate(learning_rate),
    )


def adabelief_mc(
    learning_rate: optax.ScalarOrSchedule,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-16,
    eps_root: ArrayLike = 1e-16,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: Any = None,
    *,
    nesterov: bool = False,
    mu_dtype: DTypeLike | None = None,
    nu_dtype: DTypeLike | None = None,
    moment_transform: optax.GradientTransformation | None = None,
    max_shift: ArrayLike | None = MAX_SHIFT,
) -> optax.GradientTransformationExtraArgs:
    """`optax.adabelief` with moment centralization. See `scale_by_belief` for the equations.

    `weight_decay` and `weight_decay_mask` act as `weight_decay` and `mask` of `adamw_mc`.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.adabelief_mc(0.1)
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [0.117, -0.099, -0.102]
    """
    decay = (
        [] if weight_decay is None else [optax.add_decayed_weights(weight_decay, weight_decay_mask)]
    )
    return optax.chain(
        scale_by_belief(
            b1,
            b2,
            eps,
            eps_root,
            nesterov=nesterov,
            mu_dtype=mu_dtype,
            nu_dtype=nu_dtype,
            moment_transform=moment_transform,
            max_shift=max_shift,
        ),
        *decay,
        optax.scale_by_learning_rate(learning_rate),
    )
