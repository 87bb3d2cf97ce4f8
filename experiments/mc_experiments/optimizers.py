"""The one table of optimizers: a name is a rule and a suffix that says what is centred.

Importing this needs only the standard library, so that help texts and reports can use the names.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

from mc_experiments.errors import choose

if TYPE_CHECKING:
    import optax

MAX_SHIFT, STRENGTH = 4.0, 0.75  # the library's defaults


@dataclasses.dataclass(frozen=True)
class Rule:
    scale_by: str | None  # its name in `mc_optax`. None is plain momentum.
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    decoupled: bool = False  # if not, the decay is added to the gradient
    decays_vectors: bool = True  # biases and the norms' scales and offsets


@dataclasses.dataclass(frozen=True)
class Centring:
    summary: str
    gradients: bool = False
    moment: str | None = None  # a key in `Optimizer.moment_transform`


RULES = {
    "adam": Rule("scale_by_adam"),
    "adamw": Rule("scale_by_adam", weight_decay=0.1, decoupled=True, decays_vectors=False),
    "radam": Rule("scale_by_radam", weight_decay=1e-4, decoupled=True),
    "adabelief": Rule("scale_by_belief", weight_decay=1e-4),
    "amsgrad": Rule("scale_by_amsgrad"),
    "sgd": Rule(None, learning_rate=0.1, weight_decay=5e-4),
}
CENTRINGS = {
    "": Centring("no centring"),
    "_gc": Centring("gradient centralization", gradients=True),
    "_mc": Centring("the library's default", moment="default"),
    "_mc_filter": Centring("each filter of every kernel, and no vectors", moment="filter"),
    "_mc_paper": Centring("the published formula", moment="paper"),
}


@dataclasses.dataclass(frozen=True)
class Optimizer:
    rule: Rule
    centring: Centring

    @property
    def is_guarded(self) -> bool:
        """Plain momentum divides by nothing, so its shift needs no guard."""
        return self.rule.scale_by is not None and self.centring.moment in ("default", "filter")

    @property
    def defaults(self) -> dict[str, float]:
        """The settings that it takes."""
        rule = self.rule
        return {
            "learning_rate": rule.learning_rate,
            "weight_decay": rule.weight_decay,
            "b1": 0.9,
            **({"b2": 0.999, "eps": 1e-8} if rule.scale_by else {}),
            **({"max_shift": MAX_SHIFT} if self.is_guarded else {}),
        }

    def moment_transform(self) -> "optax.GradientTransformation":
        import optax

        import mc_optax as mc

        return {
            None: optax.identity(),
            "default": mc.centralize_first_moment(mc.per_filter, strength=STRENGTH),
            "filter": mc.centralize_first_moment(slice(-1), strength=STRENGTH),
            "paper": mc.centralize_first_moment(),
        }[self.centring.moment]

    def build(
        self, learning_rate: "optax.ScalarOrSchedule", **tuning: Any
    ) -> "optax.GradientTransformation":
        """`tuning` replaces `defaults`. Checkpoints depend on the order of the chain."""
        import optax

        import mc_optax as mc

        rule, given = self.rule, self.defaults | tuning
        centring: dict[str, Any] = {
            "moment_transform": self.moment_transform(),
            "max_shift": given.get("max_shift"),
        }
        if rule.scale_by:
            eps_root = given["eps"] if rule.scale_by == "scale_by_belief" else 0.0
            scale = getattr(mc, rule.scale_by)(
                given["b1"], given["b2"], given["eps"], eps_root, **centring
            )
        else:
            scale = optax.chain(optax.trace(given["b1"]), centring["moment_transform"])
        parts = [mc.centralize_gradients() if self.centring.gradients else optax.identity(), scale]
        decay = given["weight_decay"], None if rule.decays_vectors else kernels
        if rule.decoupled:
            parts.append(mc.add_decayed_weights(*decay, **centring))
        else:
            parts.insert(0, optax.add_decayed_weights(*decay))
        return optax.chain(*parts, optax.scale_by_learning_rate(learning_rate))


def kernels(params: "optax.Params") -> Any:
    """A mask that leaves out the vectors."""
    import jax

    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


OPTIMIZERS = {
    name + suffix: Optimizer(rule, centring)
    for name, rule in RULES.items()
    for suffix, centring in CENTRINGS.items()
}
TUNING = ("learning_rate", "weight_decay", "b1", "b2", "eps", "max_shift")


def is_users(name: str) -> bool:
    """Whether a model's or optimizer's name is `package.module:attribute`."""
    return ":" in name


def defaults(name: str) -> dict[str, Any]:
    """The settings that an optimizer takes. A user's own keeps its default for each None."""
    if is_users(name):
        return {"learning_rate": 1e-3, **dict.fromkeys(["weight_decay", "b1", "b2", "eps"])}
    return choose("optimizer", name, OPTIMIZERS).defaults


def family(name: str) -> str:
    """The rule of a name, or of a label that starts with one. A user's own is its own family."""
    name = name.partition(" ")[0]
    return name if is_users(name) else name.partition("_")[0]


def _listing(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} or {items[-1]}"


NAMES_HELP = (
    f"{_listing(list(RULES))}, alone or with "
    f"{_listing([f'{suffix} ({c.summary})' for suffix, c in CENTRINGS.items() if suffix])}. "
    "Or your own Optax optimizer as package.module:function."
)
DECAY_HELP = (
    "Coupled decay is added to the gradient, decoupled to the step. Defaults: "
    + "; ".join(
        f"{name}: {rule.weight_decay:g}, {'decoupled' if rule.decoupled else 'coupled'}"
        + ("" if rule.decays_vectors else ", on kernels only")
        for name, rule in RULES.items()
    )
)
