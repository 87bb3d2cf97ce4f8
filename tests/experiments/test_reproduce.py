import shutil

import pytest

from mc_experiments import cli
from mc_experiments.training import loop
from tests.experiments.support import SMALL, contents, metrics, refusal, to

GRID = ["--datasets", "digits", "--models", *SMALL[1:], "--epochs", "2", "--devices", "1"]


def reproduce(out, args):
    cli.run("reproduce", [*GRID, *args.split(), *to(out)])
    return out


def listed(capsys, *args):
    cli.run("reproduce", ["--dry-run", *args])
    return capsys.readouterr().out.split()


def test_the_grid_is_the_papers_and_shards_divide_it(capsys):
    runs = listed(capsys)
    assert len(set(runs)) == 3 * 2 * 12 * 3
    assert "tiny_imagenet-vgg16-adabelief_mc_paper-seed2" in runs
    shards = [listed(capsys, "--shard", f"{i}/5") for i in range(1, 6)]
    assert sorted(run for shard in shards for run in shard) == sorted(runs)


@pytest.mark.parametrize("shard", ["3/2", "1", "1/0"])
def test_a_bad_shard_is_named(tmp_path, shard):
    assert "--shard must be I/N" in refusal(reproduce, tmp_path, f"--shard {shard}")


def test_shards_merge_by_copying_and_finished_runs_are_skipped(tmp_path):
    args = "--optimizers adam adam_mc --seeds 0 1"
    loop.programs.cache_clear()
    merged = reproduce(tmp_path / "a", f"{args} --shard 1/2")
    shutil.copytree(reproduce(tmp_path / "b", f"{args} --shard 2/2"), merged, dirs_exist_ok=True)
    assert loop.programs.cache_info().misses == 2  # one for each optimizer, none for the seeds
    before = [contents(run) for run in sorted(merged.glob("digits-*"))]
    assert "| adam_mc minus adam | 2 |" in (reproduce(merged, args) / "report.md").read_text(
        "utf-8"
    )
    assert [contents(run) for run in sorted(merged.glob("digits-*"))] == before


def test_a_seed_gives_every_optimizer_the_same_weights_and_batches(tmp_path):
    reproduce(tmp_path, "--optimizers adam radam_gc --seeds 0 1 --learning-rate 0")
    adam_0, adam_1, radam_0, radam_1 = map(metrics, sorted(tmp_path.glob("digits-*")))
    assert adam_0 == radam_0 != adam_1 == radam_1


def test_a_diverged_run_is_reported_and_the_rest_go_on(tmp_path, capsys):
    # Decoupled decay this strong blows RAdam's weights up. Adam's step stays bounded.
    reproduce(tmp_path, "--optimizers radam adam --seeds 0 --weight-decay 1e12")
    assert "diverged: the training loss is nan" in capsys.readouterr().err
    report = (tmp_path / "report.md").read_text("utf-8")
    assert "| adam | 1 |" in report
    assert "| diverged | 0 |" in report
