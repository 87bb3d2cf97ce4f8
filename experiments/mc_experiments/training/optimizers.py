"""The paper's optimizers and our guarded ones, each with the recipe's weight decay."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import optax

import mc_optax as mc
from mc_experiments.settings import Plan

DROP_AFTER, DROP_FACTOR = 0.8, 0.1


class Rule(NamedTuple):
    scale_by: Callable[..., optax.GradientTransformation]
    weight_decay: float
    decoupled: bool = False


class Centring(NamedTuple):
    gradients: optax.GradientTransformation = optax.identity()
    moment: optax.GradientTransformation = optax.identity()
    max_shift: float | None = None


def _belief(*, eps: float, **options: Any) -> optax.GradientTransformation:
    return mc.scale_by_belief(eps=eps, eps_root=eps, **options)


RULES = {
    "adam": Rule(mc.scale_by_adam, weight_decay=0.0),
    "radam": Rule(mc.scale_by_radam, weight_decay=1e-4, decoupled=True),
    "adabelief": Rule(_belief, weight_decay=1e-4),
}
CENTRINGS = {
    "": Centring(),
    "_gc": Centring(gradients=mc.centralize_gradients()),
    "_mc": Centring(moment=mc.centralize_first_moment(), max_shift=0.25),
    "_mc_filter": Centring(moment=mc.centralize_first_moment(slice(-1)), max_shift=0.25),
    "_mc_paper": Centring(moment=mc.centralize_first_moment()),
}
OPTIMIZERS = {
    name + suffix: (rule, centring)
    for name, rule in RULES.items()
    for suffix, centring in CENTRINGS.items()
}


def build(plan: Plan, steps_per_epoch: int) -> optax.GradientTransformation:
    rule, centring = OPTIMIZERS[plan.optimizer]
    drop = math.ceil(DROP_AFTER * plan.epochs) * steps_per_epoch
    schedule = optax.piecewise_constant_schedule(plan.learning_rate, {drop: DROP_FACTOR})
    parts = [
        centring.gradients,
        rule.scale_by(
            b1=plan.b1,
            b2=plan.b2,
            eps=plan.eps,
            moment_transform=centring.moment,
            max_shift=plan.max_shift,
        ),
    ]
    decay = optax.add_decayed_weights(plan.weight_decay)
    parts = [*parts, decay] if rule.decoupled else [decay, *parts]
    return optax.chain(*parts, optax.scale_by_learning_rate(schedule))
