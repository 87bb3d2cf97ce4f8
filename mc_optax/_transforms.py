"""Adam, RAdam and AdaBelief, with a transformation of the first moment before the step."""

import optax
from jax.typing import ArrayLike, DTypeLike

from mc_optax import _rules
from mc_optax._moments import scale_by_rule

MAX_SHIFT = 0.25


def scale_by_adam(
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
    """`optax.scale_by_adam` with moment centralization.

    With `k1 = 1 - b1**t` and `k2 = 1 - b2**t`::

        m = b1 * m + (1 - b1) * g
        v = b2 * v + (1 - b2) * g**2
        c = guard(moment_transform(m))
        step = (c / k1) / (sqrt(v / k2 + eps_root) + eps)

    The guard compares the shift `s = (m - moment_transform(m)) / k1` with the limit
    `L = max_shift * sqrt(v / k2)`. Past the limit it applies `s * (L / s)**2` in place of `s`.

    Args:
        b1: Decay rate of the first moment.
        b2: Decay rate of the second moment.
        eps: Added to the denominator outside the root.
        eps_root: Added to the denominator inside the root.
        mu_dtype: Type of the stored first moment. By default the parameter's, and at least
            float32. bfloat16 is rounded stochastically.
        nesterov: Whether to step along, and to centre, the look-ahead moment.
        nu_dtype: Type of the stored second moment, as `mu_dtype`. float16 is refused.
        moment_transform: Any stateless transformation; by default `centralize_first_moment()`.
        max_shift: The most that `moment_transform` may add to a coordinate's step. `None` gives
            the published formula, whose step has no bound.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.scale_by_adam()
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [-1.05, 0.9, 0.923]

    References:
        Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.
    """
    return scale_by_rule(
        _rules.adam,
        optax.ScaleByAdamState,
        b1=b1,
        b2=b2,
        eps=eps,
        eps_root=eps_root,
        nesterov=nesterov,
        mu_dtype=mu_dtype,
        nu_dtype=nu_dtype,
        moment_transform=moment_transform,
        max_shift=max_shift,
    )


def scale_by_radam(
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
    """`optax.scale_by_radam` with moment centralization.

    With `c`, `v` and the arguments of `scale_by_adam`::

        rho_inf = 2 / (1 - b2) - 1
        rho = rho_inf - 2 * t * b2**t / k2
        r = sqrt((rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho))
        step = r * (c / k1) / (sqrt(v / k2 + eps_root) + eps / sqrt(k2))   if rho >= threshold
        step = c / k1                                                      otherwise

    `eps` stands where PyTorch has it. `threshold` is at least 4.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.scale_by_radam()
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [-2.1, 0.9, 1.2]

    References:
        Liu et al., On the Variance of the Adaptive Learning Rate and Beyond, 2020.
    """
    return scale_by_rule(
        _rules.adam,
        optax.ScaleByAdamState,
        b1=b1,
        b2=b2,
        eps=eps,
        eps_root=eps_root,
        threshold=threshold,
        nesterov=nesterov,
        mu_dtype=mu_dtype,
        nu_dtype=nu_dtype,
        moment_transform=moment_transform,
        max_shift=max_shift,
    )


def scale_by_belief(
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-16,
    eps_root: ArrayLike = 1e-16,
    *,
    nesterov: bool = False,
    mu_dtype: DTypeLike | None = None,
    nu_dtype: DTypeLike | None = None,
    moment_transform: optax.GradientTransformation | None = None,
    max_shift: ArrayLike | None = MAX_SHIFT,
) -> optax.GradientTransformationExtraArgs:
    """`optax.scale_by_belief` with moment centralization.

    With `c` and the arguments of `scale_by_adam`::

        v = b2 * v + (1 - b2) * (g - c)**2 + eps_root
        step = (c / k1) / (sqrt(v / k2) + eps)

    The guard takes its limit from the `v` that `m` would give in place of `c`, less the `eps_root`
    that it has gathered.

    Examples:
        >>> import jax.numpy as jnp, mc_optax as mc
        >>> params, grads = jnp.ones(3), jnp.array([-2.0, 1.0, 1.3])
        >>> optimizer = mc.scale_by_belief()
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(update, 3) for update in updates.tolist()]
        [-1.173, 0.989, 1.017]

    References:
        Zhuang et al., AdaBelief Optimizer: Adapting Stepsizes by the Belief in Observed Gradients,
        2020.
    """
    return scale_by_rule(
        _rules.belief,
        optax.ScaleByBeliefState,
        b1=b1,
        b2=b2,
        eps=eps,
        eps_root=eps_root,
        nesterov=nesterov,
        mu_dtype=mu_dtype,
        nu_dtype=nu_dtype,
        moment_transform=moment_transform,
        max_shift=max_shift,
    )
