import jax
import numpy as np
import pytest
import SimpleITK as sitk

from mc_experiments.registration import metric
from mc_experiments.registration.bspline import ControlGrid


def random_coefficients(grid):
    return np.random.default_rng(0).normal(0, 3, grid.shape).astype(np.float32)


def evaluate(coefficients, grid, moving):
    return jax.jit(metric.evaluate)(coefficients, metric.prepare(grid, moving))


@pytest.mark.parametrize(("turn", "flip"), [(0, 0), (0, 1), (60, 0), (120, 1), (180, 0)])
@pytest.mark.parametrize("dim", [2, 3])
def test_metric_is_itks(scene, itk_metric, dim, turn, flip):
    fixed = scene((23, 18, 11)[:dim], (0.9, 1.3, 2.1)[:dim], turn, flip)
    moving = scene((17, 21, 14)[:dim], (1.2, 1.0, 1.5)[:dim], 35 - turn, not flip, shift=1)
    grid = ControlGrid(fixed, 6)
    coefficients = random_coefficients(grid)
    ours = evaluate(coefficients, grid, moving)
    assert 0 < ours.samples < fixed.GetNumberOfPixels()
    theirs = itk_metric(fixed, moving, grid.to_transform(coefficients))
    assert ours.metric == pytest.approx(theirs, rel=1e-5)


def test_metric_is_itks_on_a_sheared_grid(scene, itk_metric):
    fixed, moving = scene((23, 18)), scene((30, 30))
    fixed.SetDirection((1, 0.6, 0, 0.8))
    grid = ControlGrid(fixed, 7)
    coefficients = random_coefficients(grid)
    theirs = itk_metric(fixed, moving, grid.to_transform(coefficients))
    assert evaluate(coefficients, grid, moving).metric == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize("turn", [0, 20, 120])
def test_control_points_are_those_of_itks_initializer(scene, turn):
    def points(transform):
        image = transform.GetCoefficientImages()[0]
        found = [image.TransformIndexToPhysicalPoint(i) for i in np.ndindex(image.GetSize())]
        return sorted(np.round(found, 6).tolist())

    fixed = scene((23, 18), (0.9, 1.3), turn)
    grid = ControlGrid(fixed, 7)
    np.testing.assert_allclose(
        points(grid.to_transform(np.zeros(grid.shape))),
        points(sitk.BSplineTransformInitializer(fixed, [4, 4])),
        atol=1e-5,
    )


def test_gradient_is_the_slope_of_itks_metric(scene, itk_metric):
    fixed, moving = scene((23, 18), turn=70), scene((50, 50), flip=True, shift=1)
    grid = ControlGrid(fixed, 5)
    coefficients = random_coefficients(grid)
    gradient = evaluate(coefficients, grid, moving).gradient
    for step in np.random.default_rng(1).normal(0, 1e-5, (3, *grid.shape)):
        above, below = (
            itk_metric(fixed, moving, grid.to_transform(coefficients + s)) for s in (step, -step)
        )
        assert np.vdot(gradient, step) == pytest.approx((above - below) / 2, rel=1e-3)


def test_slabs_change_nothing(scene, monkeypatch):
    grid, moving = ControlGrid(scene((12, 10, 11)), 5), scene((12, 12, 12), shift=1)
    whole = evaluate(random_coefficients(grid), grid, moving)
    monkeypatch.setattr(metric, "SLAB_PIXELS", 500)
    assert metric.prepare(grid, moving).slabs.pixels.shape == (3, 4, 10, 12)
    split = evaluate(random_coefficients(grid), grid, moving)
    for a, b in zip(whole, split, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)
