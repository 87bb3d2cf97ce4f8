import jax
import numpy as np

from mc_experiments import cli
from mc_experiments.studies import toy


def test_the_published_formula_stalls_gc_does_nothing_and_our_default_arrives():
    paths = toy.trace(seed=0)
    np.testing.assert_array_equal(paths["AdamGC"], paths["Adam"])
    assert toy.distances(paths["AdamMC, our default"][:, -1]).max() < toy.ARRIVED
    ends = paths["AdamMC, published"][:, -1]
    assert np.median(toy.distances(ends)) > 0.3
    slopes = jax.vmap(jax.grad(toy.height))(ends)
    assert np.median(np.abs(slopes[:, 0] - slopes[:, 1])) < 1e-3


def test_the_command_writes_its_table_and_picture(tmp_path):
    cli.run("toy", ["--out", str(tmp_path)])
    assert "| AdamMC, published |" in (tmp_path / "toy.md").read_text("utf-8")
    assert (tmp_path / "toy.png").read_bytes().startswith(b"\x89PNG")
