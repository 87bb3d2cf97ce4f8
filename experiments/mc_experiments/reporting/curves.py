"""Loss and accuracy by epoch."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mc_experiments.reporting.pictures import COLOURS, png
from mc_experiments.reporting.results import Group, family
from mc_experiments.runs import Config, Epoch


def draw_curves(config: Config, history: list[Epoch]) -> bytes:
    """One run, on its training and test sets."""
    title = "{model} on {dataset} with {optimizer}, seed {seed}".format(**config["settings"])
    figure, panels = _panels(title, 2)
    columns = {key: [dict(epoch)[key] for epoch in history] for key in history[0]}
    labels = {"loss": "cross-entropy", "accuracy": "accuracy, %"}
    for axes, (metric, label) in zip(panels, labels.items(), strict=True):
        for split in ("train", "test"):
            axes.plot("epoch", f"{split}_{metric}", ".-", data=columns, label=split)
        axes.set_ylabel(label)
        axes.legend()
    return png(figure)


def draw_families(title: str, members: Group) -> bytes:
    """The paper's Figure 1: a panel a family, with the mean and the range over seeds."""
    families = list(dict.fromkeys(map(family, members)))
    figure, panels = _panels(title, len(families))
    for name, seeds in members.items():
        axes = panels[families.index(family(name))]
        curves = np.array([run.curve for run in seeds.values()])
        epochs, colour = (
            np.arange(1, curves.shape[1] + 1),
            COLOURS.get(name.removeprefix(family(name))),
        )
        (line,) = axes.plot(epochs, curves.mean(0), ".-", markersize=2, color=colour, label=name)
        axes.fill_between(
            epochs, curves.min(0), curves.max(0), color=line.get_color(), alpha=0.15, lw=0
        )
        axes.set_ylabel("test accuracy, % (mean and range of seeds)")
        axes.legend()
    return png(figure)


def _panels(title: str, count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(4.5 * count, 8), 4), layout="constrained")
    # A name that the font cannot show is spelled out in escapes, and not left as empty boxes.
    figure.suptitle(title.encode("latin-1", "backslashreplace").decode("latin-1"), parse_math=False)
    panels = list(figure.subplots(1, count, squeeze=False).flat)
    for axes in panels:
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    return figure, panels
