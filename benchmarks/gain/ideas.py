"""Changes to the default that might gain more, as optimizers for the trainer."""

import jax
import optax

import mc_optax as mc
from mc_experiments.optimizers import STRENGTH, kernels


def nine_tenths(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    return mc.adam_mc(learning_rate, moment_transform=_centre(0.9))


def whole_mean(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    return mc.adam_mc(learning_rate, moment_transform=_centre(1.0))


def whole_for_filters(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    centre = optax.chain(_centre(STRENGTH), optax.masked(_centre(1.0), _has_filters))
    return mc.adam_mc(learning_rate, moment_transform=centre)


def every_filter(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    """The stem and dense kernels are centred by filter too."""

    def axes(params: optax.Params) -> optax.Params:
        return jax.tree.map(lambda leaf: slice(-1) if leaf.ndim > 1 else slice(None), params)

    centre = mc.centralize_first_moment(axes, strength=STRENGTH)
    return mc.adam_mc(learning_rate, moment_transform=centre)


def centred_step(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    """Dividing by the second moment gives a filter's step a mean again. This removes it."""
    return optax.chain(mc.adam_mc(learning_rate), optax.masked(_centre(1.0), _has_filters))


def plain_decay(learning_rate: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    """The trainer's `adamw_mc`, but a kernel's mean decays in full."""
    decay = optax.add_decayed_weights(weight_decay, kernels)
    return optax.chain(mc.scale_by_adam(), decay, optax.scale_by_learning_rate(learning_rate))


def _centre(strength: float) -> optax.GradientTransformation:
    return mc.centralize_first_moment(mc.per_filter, strength=strength)


def _has_filters(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda leaf: mc.per_filter.axes(leaf.shape) != slice(None), params)
