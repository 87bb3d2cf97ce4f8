"""The studies' report, from their run folders."""

import collections
import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.gain.chart import draw_gains
from benchmarks.gain.contest import TUNING_SEED, Contest
from benchmarks.gain.images import MEANS
from benchmarks.gain.studies import Study
from mc_experiments.reporting.comparison import Setting
from mc_experiments.reporting.curves import draw_zoomed
from mc_experiments.reporting.differences import paired
from mc_experiments.reporting.markdown import escape, mean_and_deviation, table
from mc_experiments.reporting.output import ReportFolder
from mc_experiments.reporting.results import Conditions, Group, Seeds, published, scores

INTRODUCTION = f"""# What MC gains

Written by `python -m benchmarks.gain`, from the run folders beside this file. The images are
CIFAR-100's (Krizhevsky, Nair and Hinton).

- Scores are on the test set after the last epoch, as mean ± standard deviation over seeds. Accuracy
  is in percent.
- A seed gives every optimizer the same initial weights and batches, so differences are paired by
  seed. Each interval is Student's at 95%, and covers the seeds' chance on this test set.
- Only baselines are tuned: by validation accuracy, with seed {TUNING_SEED}. The other optimizers
  take their baseline's setting.
- `_gc` is gradient centralization, `_mc_paper` the published formula, and `_mc` our default.
  `vectors_only` and `kernels_only` are `adam_mc` on those leaves alone."""
MEANS_NOTE = """Means after training: of the norms' offsets, which start at 0; of the largest norm's
scales, which start at 1; and of a filter's weights over their deviation, which starts at 0."""
DIGITS = {"accuracy": 2, "loss": 3}


def write_report(out: Path, studies: Mapping[str, Study]) -> Path:
    folder = ReportFolder(out)
    chart = folder.picture("gain", "Gain in test accuracy", draw_gains(out, studies))
    parts = [INTRODUCTION, chart]
    for name, study in studies.items():
        parts += [f"## {study.title}", study.description]
        for contest in study.contests:
            parts += _contest(contest, out / name)
        results = study.contests[0].results(out / name)
        if study.shows_means and results:
            parts += [MEANS_NOTE, _means(study.contests, out / name)]
        if study.shows_curves and results:
            curves = draw_zoomed(f"{study.title} (mean and range of seeds)", results)
            parts += [folder.picture(f"curves-{name}", "Scores by epoch", curves)]
    return Path(folder.report(parts))


def _contest(contest: Contest, study: Path) -> Iterator[str]:
    yield f"### Beside {escape(contest.baseline)}"
    if results := contest.results(study):
        runs = [run for seeds in results.values() for run in seeds.values()]
        hardware = "; ".join(sorted({run.config["devices"] for run in runs}))
        rate, decay = (runs[0].config["settings"][name] for name in Setting._fields)
        yield f"Rate {rate:g}, weight decay {decay:g}, on {hardware}."
        yield _scores(results, contest.split)
        yield _differences(contest.baseline, results, contest.split)
    yield from _left_out(contest, study)
    if contest.trials(study):
        yield f"<details><summary>Tuning</summary>\n\n{_tuning(contest, study)}\n\n</details>"


def _left_out(contest: Contest, study: Path) -> Iterator[str]:
    jobs = contest.reported(study) or contest.tuning()
    outcomes = {job.folder(study).path.name: job.outcome(study) for job in jobs}
    if not any(outcomes.values()):
        yield "**Not run.**"
    elif missing := [name for name, run in outcomes.items() if not run]:
        yield f"**Not run:**\n\n{_listing(missing)}"
    if diverged := [name for name, run in outcomes.items() if run and run.failure]:
        yield f"**Diverged, and left out:**\n\n{_listing(diverged)}"


def _listing(folders: list[str]) -> str:
    """A line for each optimizer and setting, with its seeds."""
    seeds = collections.defaultdict(list)
    for name, seed in (folder.rsplit("-seed", 1) for folder in folders):
        seeds[name].append(seed)
    return "\n".join(f"- {escape(name)}: seed {', '.join(seeds[name])}" for name in seeds)


def _scores(results: Group, split: str) -> str:
    rows = {
        name: {
            "Optimizer": name,
            "Seeds": len(seeds),
            "Accuracy": mean_and_deviation(scores(seeds, f"{split}_accuracy")),
            "Loss": mean_and_deviation(scores(seeds, f"{split}_loss"), ".3f"),
            "Training accuracy": mean_and_deviation(scores(seeds, "train_accuracy")),
            **_beside_the_paper(name, seeds),
        }
        for name, seeds in results.items()
    }
    return table(list(next(iter(rows.values()))), (list(row.values()) for row in rows.values()))


def _beside_the_paper(name: str, seeds: Seeds) -> dict[str, str]:
    """The authors' scripts keep the best epoch's test accuracy."""
    run = next(iter(seeds.values()))
    if "dataset" not in run.config["settings"] or not Conditions.of(run).are_the_papers:
        return {}
    return {
        "Best epoch": mean_and_deviation(scores(seeds, "best")),
        "Paper": mean_and_deviation(published(Conditions.of(run), name)),
    }


def _differences(baseline: str, results: Group, split: str) -> str:
    pairs = [(name, baseline) for name in results if name != baseline]
    default = f"{baseline}_mc"
    if split == "validation":  # the others are candidates for its place
        pairs += [(name, default) for name in results if name not in (baseline, default)]
    else:
        pairs += [(default, baseline + rival) for rival in ("_mc_paper", "_gc")]
    rows = []
    for name, rival in pairs:
        if count := len(results.get(name, {}).keys() & results.get(rival, {}).keys()):
            both = results[name], results[rival]
            cells = (paired(*both, f"{split}_{m}").text(d) for m, d in DIGITS.items())
            rows.append([f"{name} minus {rival}", count, *cells])
    return table(["Difference", "Pairs", "Accuracy", "Loss"], rows) if rows else ""


def _tuning(contest: Contest, study: Path) -> str:
    rows = []
    for setting, seeds in contest.trials(study).items():
        run = seeds[TUNING_SEED]
        score = "diverged" if run.failure else f"{run.score('validation_accuracy'):.2f}"
        note = "chosen" if setting == contest.chosen(study) else ""
        rows.append([*(f"{run.config['settings'][k]:g}" for k in Setting._fields), score, note])
    return table(["Rate", "Weight decay", "Validation accuracy", "Note"], rows)


def _means(contests: Sequence[Contest], study: Path) -> str:
    results = {name: seeds for each in contests for name, seeds in each.results(study).items()}
    rows = []
    for name, seeds in results.items():
        files = [study / run.name / MEANS for run in seeds.values()]
        if found := [json.loads(file.read_bytes()) for file in files if file.exists()]:
            rows.append([name, *(f"{statistics.fmean(f[k] for f in found):.3f}" for k in found[0])])
    return table(["Optimizer", "Offsets", "Largest scale", "Filters"], rows)
