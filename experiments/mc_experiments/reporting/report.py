"""`report.md`, `results.csv` and the plots of a folder of runs."""

import csv
import io
import os

import numpy as np

from mc_experiments.reporting.curves import draw_families
from mc_experiments.reporting.markdown import escape, mean_and_deviation, table
from mc_experiments.reporting.results import (
    METRICS,
    Conditions,
    Group,
    Run,
    confidence_radius,
    family,
    find_runs,
    group,
    paired,
    published,
)
from mc_experiments.runs import RunFolder

INTRODUCTION = """# Results

Test accuracy in percent, as mean ± standard deviation over seeds. The best epoch is picked on the
test set, as the authors' scripts do, so it flatters. `_mc_paper` is the published formula, and
`_mc` our guarded default. A seed gives every optimizer the same initial weights and batches, so
differences are paired by seed; their intervals are Student's, at 95%."""


def write_report(out: str | os.PathLike[str]) -> os.PathLike[str]:
    runs, folder = find_runs(out), RunFolder(out)
    parts = [INTRODUCTION]
    for number, (conditions, members) in enumerate(group(runs).items(), start=1):
        title, picture = f"{conditions.model} on {conditions.dataset}", f"accuracy-{number}.png"
        folder.write(picture, draw_families(f"{title} {conditions.options}", members))
        parts += [
            f"## {escape(title)}",
            _circumstances(conditions, members),
            _accuracies(conditions, members),
            _differences(members),
            f"![Test accuracy by epoch]({picture})",
        ]
    if others := [run for run in runs if run.status != "finished"]:
        rows = ([run.name, run.status, len(run.history), run.failure or ""] for run in others)
        parts += ["## Left out of the tables", table(["Run", "Status", "Epochs", "Cause"], rows)]
    folder.write("results.csv", _csv(runs))
    folder.write("report.md", "\n\n".join(filter(None, parts)) + "\n")
    return folder.path / "report.md"


def _circumstances(conditions: Conditions, members: Group) -> str:
    runs = [run for seeds in members.values() for run in seeds.values()]
    hardware = "; ".join(sorted({run.config["devices"] for run in runs}))
    settings, (train, test) = runs[0].config["settings"], conditions.images
    label = (
        "The paper's recipe." if conditions.are_the_papers else "**Not the paper's experiment.**"
    )
    options = f" Options: {conditions.options}." if conditions.options else ""
    return f"{label} " + escape(
        f"{train:,} training and {test:,} test images, {settings['epochs']} epochs, width "
        f"{settings['width']}, {conditions.precision} on {hardware}.{options}"
    )


def _accuracies(conditions: Conditions, members: Group) -> str:
    header = ["Optimizer", "Seeds", "Best epoch", "Last epoch", "Training accuracy", "Paper"]
    rows = [
        [
            name,
            len(seeds),
            *(mean_and_deviation([run.accuracy(m) for run in seeds.values()]) for m in METRICS),
            mean_and_deviation([run.history[-1]["train_accuracy"] for run in seeds.values()]),
            mean_and_deviation(published(conditions, name)),
        ]
        for name, seeds in members.items()
    ]
    columns = slice(None if conditions.are_the_papers else -1)
    return table(header[columns], (row[columns] for row in rows))


def _differences(members: Group) -> str:
    rows = []
    for name, seeds in members.items():
        for rival in (family(name), f"{family(name)}_gc") if "_mc" in name else ():
            best, last = (paired(seeds, members.get(rival, {}), metric) for metric in METRICS)
            if best:
                rows.append([f"{name} minus {rival}", len(best), _interval(best), _interval(last)])
    return table(["Difference", "Pairs", "Best epoch", "Last epoch"], rows) if rows else ""


def _interval(differences: list[float]) -> str:
    mean = np.mean(differences)
    if len(differences) < 2:
        return f"{mean:+.2f}"
    radius = confidence_radius(differences)
    return f"{mean:+.2f} ({mean - radius:+.2f} to {mean + radius:+.2f})"


def _csv(runs: list[Run]) -> str:
    rows = [
        {
            "run": run.name,
            **run.config["settings"],
            **run.config["data"],
            "devices": run.config["devices"],
            "papers_recipe": Conditions.of(run).are_the_papers,
            "status": run.status,
            "epochs_done": len(run.history),
            **{f"{m}_accuracy": run.accuracy(m) if run.history else None for m in METRICS},
        }
        for run in runs
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _no_formula(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _no_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
