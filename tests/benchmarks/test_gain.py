import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import mc_optax as mc
from benchmarks.gain import __main__ as command
from benchmarks.gain import ablation, ideas, images, language
from benchmarks.gain.chart import draw_gains
from benchmarks.gain.contest import Contest, Job
from benchmarks.gain.report import write_report
from benchmarks.gain.studies import STUDIES, Study
from mc_experiments.optimizers import OPTIMIZERS
from mc_experiments.reporting.comparison import Setting

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / command.RESULTS
INTERVAL = re.compile(r"[+-]\d+\.\d+ to [+-]\d+\.\d+")


def test_the_committed_report_is_what_its_runs_give(tmp_path):
    shutil.copytree(RESULTS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "report.md").unlink()
    assert write_report(tmp_path, STUDIES).read_bytes() == (RESULTS / "report.md").read_bytes()


def test_the_chart_leaves_out_an_optimizer_that_lacks_a_seed(tmp_path):
    def shown():
        legend = draw_gains(tmp_path, {"resnet": STUDIES["resnet"]}).legends[0]
        return {text.get_text() for text in legend.get_texts()}

    shutil.copytree(RESULTS / "resnet", tmp_path / "resnet")
    before = shown()
    shutil.rmtree(tmp_path / "resnet/adam_gc-rate0.001-seed2")
    assert before - shown() == {"gradient centralization"}


def test_every_interval_in_the_docs_stands_in_the_report():
    def intervals(*pages):
        texts = (" ".join(page.read_text("utf-8").split()) for page in pages)
        return {found for text in texts for found in INTERVAL.findall(text)}

    quoted = intervals(ROOT / "README.md", *ROOT.glob("docs/*.md"))
    assert quoted and quoted <= intervals(RESULTS / "report.md")


@pytest.mark.parametrize("name", STUDIES)
def test_the_committed_runs_have_their_studys_settings(name):
    task, study = STUDIES[name].task, RESULTS / name
    shared = {k: v for k, v in vars(getattr(task, "settings", task)).items() if v is not None}
    for contest in STUDIES[name].contests:
        for job in contest.tuning() + contest.reported(study):
            if run := job.outcome(study):
                assert (shared | job.choices).items() <= run.config["settings"].items()


def test_a_challenger_gets_the_rate_that_validation_chose_for_its_baseline(tmp_path, monkeypatch):
    tiny = language.Language(width=8, depth=0, context=4, epochs=1, steps_an_epoch=40)
    contest = Contest("adamw", ["adamw_mc"], [Setting(1e-9, 0.1), Setting(0.1, 0.1)], seeds=[0])
    monkeypatch.setattr(command, "STUDIES", {"tiny": Study("Tiny", "", tiny, [contest])})
    training = ["--out", str(tmp_path), "--train", "tiny"]
    command.main([*training, "--optimizers", "adamw"])
    report = tmp_path / "report.md"
    assert "**Not run:**\n\n- adamw_mc-rate0.1-decay0.1: seed 0\n" in report.read_text("utf-8")

    stamps = {file: file.stat().st_mtime_ns for file in tmp_path.glob("tiny/*/metrics.jsonl")}
    command.main(training)
    assert stamps == {file: file.stat().st_mtime_ns for file in stamps} and len(stamps) == 3
    results = contest.results(tmp_path / "tiny")
    plain, centred = (results[name][0].score("test_loss") for name in ("adamw", "adamw_mc"))
    assert plain != centred and max(plain, centred) < 0.7 * np.log(256)
    assert "| adamw_mc minus adamw | 1 | " in report.read_text("utf-8")


def test_a_contest_on_tuning_seeds_reports_validation_scores(tmp_path, monkeypatch):
    tiny = language.Language(width=8, depth=0, context=4, epochs=1, steps_an_epoch=40)
    contest = Contest("adamw", ["adamw_mc"], [Setting(0.1, 0.1)], seeds=[101])
    monkeypatch.setattr(command, "STUDIES", {"tiny": Study("Tiny", "", tiny, [contest])})
    command.main(["--out", str(tmp_path), "--train", "tiny"])
    plain, centred = (
        seeds[101].score("validation_loss") for seeds in contest.results(tmp_path / "tiny").values()
    )
    report = (tmp_path / "report.md").read_text("utf-8")
    assert f"| {plain:.3f} |" in report and f"| {centred - plain:+.3f} |" in report


def test_a_candidate_is_compared_with_the_default(tmp_path):
    shutil.copytree(RESULTS / "ideas", tmp_path / "ideas")
    results = STUDIES["ideas"].contests[0].results(tmp_path / "ideas")
    seeds = results["whole_mean"].keys() & results["adam_mc"].keys()
    candidate, default = (
        np.mean([results[name][seed].score("validation_accuracy") for seed in seeds])
        for name in ("whole_mean", "adam_mc")
    )
    report = write_report(tmp_path, {"ideas": STUDIES["ideas"]}).read_text("utf-8")
    assert f"| whole_mean minus adam_mc | {len(seeds)} | {candidate - default:+.2f} " in report


def test_only_tuning_runs_hold_out_images():
    setting = Setting(1, None)
    tuning, _ = Contest("adam", [], [setting, Setting(2, None)]).tuning()
    assert tuning.choices["validation"] and not Job("adam", setting, 0).choices["validation"]


def test_the_ablation_centres_one_kind_of_leaf_each():
    rng = np.random.default_rng(0)
    shapes = {"vector": (5,), "kernel": (3, 3, 16, 2)}
    grads = {name: jnp.asarray(1 + rng.normal(size=shape)) for name, shape in shapes.items()}

    def step(make):
        return make(0.1).update(grads, make(0.1).init(grads))[0]

    plain, whole = step(optax.adam), step(mc.adam_mc)
    for half, expected in [
        (ablation.vectors_only, plain | {"vector": whole["vector"]}),
        (ablation.kernels_only, plain | {"kernel": whole["kernel"]}),
    ]:
        jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 1e-4), step(half), expected)


@pytest.mark.parametrize(
    ("idea", "of_vector", "of_filter"),
    [
        (ideas.nine_tenths, 0.1, 0.1),
        (ideas.whole_mean, 0, 0),
        (ideas.whole_for_filters, 0.25, 0),
        (ideas.every_filter, 0.25, 0.25),
        (ideas.centred_step, 0.25, 0),
    ],
)
def test_the_share_of_a_common_step_that_each_idea_leaves(idea, of_vector, of_filter):
    grads = {"vector": jnp.ones(5), "kernel": jnp.ones((3, 3, 16, 2)) * jnp.array([1, 2])}
    steps, _ = idea(1.0).update(grads, idea(1.0).init(grads))
    np.testing.assert_allclose(-steps["vector"], of_vector, atol=1e-5)
    np.testing.assert_allclose(-steps["kernel"], of_filter, atol=1e-5)


def test_every_filter_centres_each_unit_of_a_dense_kernel():
    grads, idea = jnp.ones((4, 2)) * jnp.array([1, -1]), ideas.every_filter(1.0)
    np.testing.assert_allclose(idea.update(grads, idea.init(grads))[0], -0.25 * grads, atol=1e-5)


def test_plain_decay_differs_from_the_default_in_a_filters_mean_alone():
    params = {"vector": jnp.ones(5), "kernel": jnp.ones((3, 3, 16, 2))}

    def step(optimizer):
        return optimizer.update(params, optimizer.init(params), params)[0]

    default = step(OPTIMIZERS["adamw_mc"].build(1.0, weight_decay=0.4))
    plain = step(ideas.plain_decay(1.0, 0.4))
    np.testing.assert_allclose(-default["kernel"], 0.25 + 0.1, atol=1e-5)
    np.testing.assert_allclose(-plain["kernel"], 0.25 + 0.4, atol=1e-5)
    np.testing.assert_allclose(plain["vector"], default["vector"], atol=1e-6)


def test_means():
    kernel = np.array([0.0, 4]).reshape(1, 1, 2, 1)
    layers = [
        {"offset": np.array([-1.0, 0]), "scale": np.array([1.0, 3]), "kernel": kernel},
        {"offset": np.array([0.0]), "scale": np.array([1.0]), "kernel": kernel - 6},
    ]
    assert images.means(layers) == {"offset": -0.25, "largest_scale": 2, "filter": -0.5}
