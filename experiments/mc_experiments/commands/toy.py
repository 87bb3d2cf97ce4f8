"""`mc-optax toy`."""

import dataclasses
from pathlib import Path

from mc_experiments.settings import Checked


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Checked):
    """Draw the paper's Figure 2, and tabulate where 100 paths end."""

    seed: int = 0
    """Fixes the starts."""
    out: Path = Path("runs/toy")
    """The folder for toy.md and toy.png."""


def run(options: Options) -> None:
    import jax

    from mc_experiments.reporting.pictures import publish
    from mc_experiments.studies import toy

    print(f"device: {jax.devices()[0].device_kind}")
    paths = toy.trace(options.seed)
    publish(options.out, "toy", toy.tabulate(paths), toy.draw(paths))
