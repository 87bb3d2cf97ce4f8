"""What a benchmark gives, and the chart of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure


class Section(NamedTuple):
    title: str
    text: str
    bars: Mapping[str, Mapping[str, float]] | None = None  # by case and peer: its time over ours


def chart(sections: Sequence[Section]) -> Figure:
    charted = [(section.title, section.bars) for section in sections if section.bars]
    figure = Figure(figsize=(10, 0.1 + 3.2 * len(charted)), layout="constrained")
    for index, (title, bars) in enumerate(charted, start=1):
        axes, peers = figure.add_subplot(len(charted), 1, index), list(next(iter(bars.values())))
        width = 0.8 / len(peers)
        for place, peer in enumerate(peers):
            middles = np.arange(len(bars)) + (place + 0.5) * width - 0.4
            drawn = axes.bar(middles, [case[peer] for case in bars.values()], width, label=peer)
            axes.bar_label(drawn, fmt="%.2f", size=8)
        axes.axhline(1, color="k", lw=1, label="adam_mc")
        axes.set_xticks(range(len(bars)), list(bars))
        axes.set(title=title, ylabel="time over ours")
        axes.margins(y=0.1)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
