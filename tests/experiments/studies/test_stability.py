import jax
import numpy as np
import pytest

from mc_experiments import cli
from mc_experiments.studies import stability, tasks


def test_the_guard_acts_where_the_published_step_is_huge():
    task = tasks.digits()
    published, default = (
        stability.measure(task, "Adam", variant, [1e-3], 1, 200)
        for variant in ("published", "default")
    )
    assert published.largest_step > 1e4 and published.guarded == 0
    assert default.largest_step < 10 and 1 < default.guarded < 50
    assert default.loss < 0.6  # from 2.3


def test_the_transformer_cannot_see_ahead():
    task = tasks.language()
    tokens = task.train[0][:1].repeat(2, 0)
    tokens[1, -1] ^= 1
    logits = jax.jit(lambda x: task.model.init_with_output(jax.random.key(0), x)[0])(tokens)
    assert np.isclose(logits[0], logits[1], atol=1e-6).all(1).tolist() == [True] * 15 + [False]


def test_the_command_writes_its_table_and_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "TASKS", {"line": tasks.offset_regression})
    cli.run("stability", ["--steps", "3", "--repeats", "1", "--out", str(tmp_path)])
    assert (tmp_path / "stability.md").read_text("utf-8").count("| line |") == 9
    assert (tmp_path / "stability.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="positive"):
        cli.run("stability", ["--learning-rates", "0"])
