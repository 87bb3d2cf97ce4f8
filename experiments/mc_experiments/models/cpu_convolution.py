"""Convolution as matrix products, which XLA runs several times faster on a CPU than its own.

3x3 kernels at stride 1 use Winograd's F(m x m, 3 x 3): `A [(G kernel G') * (B patch B')] A'` gives
an m x m tile from (m + 2)**2 products in place of 9 m**2 (Lavin and Gray, 2016).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Layout, with_layout_constraint

FEWEST_WINOGRAD_CHANNELS = 8  # below this the transforms cost more than they save
INTERPOLATION_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -0.5)}  # by tile size, besides infinity


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """NHWC images with an odd, square HWIO kernel, padded by half its size."""
    _, height, width, inputs = x.shape
    if height == width == 1:
        return x @ kernel[len(kernel) // 2, len(kernel) // 2]
    if len(kernel) == 3 and stride == 1 and inputs >= FEWEST_WINOGRAD_CHANNELS:
        return _winograd(x, kernel, 4 if height > 2 else 2)
    patches = _patches(x, len(kernel), stride, len(kernel) // 2, (2, 3, 4, 0, 1))
    product = patches.reshape(-1, kernel[..., 0].size) @ kernel.reshape(-1, kernel.shape[-1])
    return product.reshape(*patches.shape[:3], -1)


def _winograd(x: jax.Array, kernel: jax.Array, tile: int) -> jax.Array:
    a, g, b = (jnp.asarray(np.kron(m, m), x.dtype) for m in _transforms(tile))
    patches = _patches(x, tile + 2, tile, 1, (0, 1, 2, 3, 4))
    _, _, batch, rows, columns, inputs = patches.shape
    points = len(b)
    patches = (b @ patches.reshape(points, -1)).reshape(points, -1, inputs)
    weights = (g @ kernel.reshape(9, -1)).reshape(points, inputs, -1)
    tiles = a @ (patches @ weights).reshape(points, -1)
    tiles = _pin(tiles.reshape(tile, tile, batch, rows, columns, -1))
    y = _pin(tiles.transpose(2, 3, 0, 4, 1, 5)).reshape(batch, rows * tile, columns * tile, -1)
    return y[:, : x.shape[1], : x.shape[2]]


def _transforms(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Winograd's A, G and B: a polynomial product by evaluation and interpolation, transposed."""

    def evaluate(terms: int) -> np.ndarray:
        powers = np.vander(INTERPOLATION_POINTS[tile], terms, increasing=True)
        return np.vstack([powers, np.eye(terms)[-1]])

    return evaluate(tile).T, evaluate(3), np.linalg.inv(evaluate(tile + 2)).T


def _patches(
    x: jax.Array, size: int, stride: int, padding: int, order: tuple[int, ...]
) -> jax.Array:
    """Zero-padded patches. `order` arranges (dy, dx, image, row, column); channels come last."""
    batch, height, width, channels = x.shape
    counts = size, size, batch, -(-height // stride), -(-width // stride)
    dy, dx, image, row, column = (i.transpose(order) for i in jnp.indices(counts, sparse=True))
    row, column = row * stride + dy - padding, column * stride + dx - padding
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    pixel = jnp.where(inside, (image * height + row) * width + column, 0)
    taken = (
        x.reshape(-1, channels).at[pixel].get(mode="promise_in_bounds", wrap_negative_indices=False)
    )
    return _pin(jnp.where(inside[..., None], taken, 0))


def _pin(x: jax.Array) -> jax.Array:
    """Have XLA write `x` in this shape. Fused with a reshape, the loop would not be vectorized."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))
