"""Moment Centralization (MC) for Optax: Adam, RAdam and AdaBelief with a zero-mean first moment."""

from mc_optax._aliases import adabelief_mc, adam_mc, adamw_mc, radam_mc
from mc_optax._centralize import centralize_first_moment, centralize_gradients
from mc_optax._transforms import scale_by_adam, scale_by_belief, scale_by_radam

__all__ = [
    "adabelief_mc",
    "adam_mc",
    "adamw_mc",
    "centralize_first_moment",
    "centralize_gradients",
    "radam_mc",
    "scale_by_adam",
    "scale_by_belief",
    "scale_by_radam",
]
