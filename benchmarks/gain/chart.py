"""The chart of each optimizer's gain over its baseline."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.gain.studies import Study
from mc_experiments.reporting.differences import paired
from mc_experiments.reporting.pictures import COLOURS

SHOWN = {"_mc": "mc-optax", "_mc_paper": "published MC", "_gc": "gradient centralization"}
SPACING = 0.24


def draw_gains(out: Path, studies: Mapping[str, Study]) -> Figure:
    """A row for each contest on test data with several seeds. An optimizer needs all of them."""
    figure = Figure(figsize=(8.5, 3.9), layout="constrained")
    axes, rows, legend = figure.add_subplot(), [], {}
    for name, study in studies.items():
        for contest in study.contests:
            results, baseline = contest.results(out / name), contest.baseline
            whole = {label for label, runs in results.items() if len(runs) == len(contest.seeds)}
            shown = [key for key in SHOWN if {baseline, baseline + key} <= whole]
            if not shown or contest.split != "test" or len(contest.seeds) < 2:
                continue
            for place, key in enumerate(shown):
                gain = paired(results[baseline + key], results[baseline], "test_accuracy")
                y = len(rows) + SPACING * (place - (len(shown) - 1) / 2)
                style = {"fmt": "o", "color": COLOURS[key], "markersize": 7 if key == "_mc" else 4}
                legend[SHOWN[key]] = axes.errorbar(gain.mean, y, xerr=gain.radius, **style)
            rows.append(f"{study.title}: over {baseline}")
    axes.axvline(0, color="k", lw=1)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_xlabel("gain in test accuracy, points (95% interval)")
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=3, frameon=False)
    return figure
