import functools

import jax
import numpy as np
import pytest

from mc_experiments.models import cpu_convolution, layers


@pytest.mark.parametrize(
    ("height", "width", "channels", "size", "stride"),
    [
        (16, 16, 64, 3, 1),
        (7, 10, 8, 3, 1),
        (2, 2, 16, 3, 1),
        (1, 1, 16, 3, 1),
        (1, 1, 16, 3, 2),
        (6, 5, 3, 3, 1),
        (8, 7, 16, 3, 2),
        (7, 8, 16, 1, 2),
    ],
)
def test_it_equals_the_plain_convolution_with_its_gradients(height, width, channels, size, stride):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, height, width, channels)).astype(np.float32)
    kernel = rng.normal(size=(size, size, channels, 5)).astype(np.float32)
    weights = rng.normal(size=layers.convolve(x, kernel, stride).shape).astype(np.float32)

    def results(convolve):
        y, pull_back = jax.vjp(lambda x, kernel: convolve(x, kernel, stride), x, kernel)
        return y, *pull_back(weights)

    compiled = jax.jit(results, static_argnums=0)
    for ours, plain in zip(
        *map(compiled, (cpu_convolution.convolve, layers.convolve)), strict=True
    ):
        np.testing.assert_allclose(ours, plain, atol=1e-5 * np.abs(plain).max())


@pytest.mark.parametrize("stride", [1, 2])
def test_it_can_be_mapped_and_differentiated_forwards(stride):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3, 6, 6, 8)).astype(np.float32)
    kernel = rng.normal(size=(2, 3, 3, 8, 5)).astype(np.float32)
    ours, plain = (
        jax.jvp(jax.vmap(functools.partial(convolve, stride=stride)), (x, kernel), (x, kernel))
        for convolve in (layers.convolve_on_platform, layers.convolve)
    )
    np.testing.assert_allclose(ours, plain, atol=1e-3)
