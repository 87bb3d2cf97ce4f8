"""VGG16 for small images: batch normalization and a single dense layer."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mc_experiments.models.layers import ConvNorm, Head

STAGES = [(1, 2), (2, 2), (4, 3), (8, 3), (8, 3)]  # multiple of the width, convolutions


def max_pool(x: jax.Array) -> jax.Array:
    """2x2, dropping an odd last row or column. Its gradient is cheaper than `nn.max_pool`'s.

    The gradient of `max` would look for an element equal to the result, and miss it wherever XLA
    computes `x` again with other rounding.
    """
    batch, rows, columns = x.shape[0], x.shape[1] // 2, x.shape[2] // 2
    x = x[:, : 2 * rows, : 2 * columns].reshape(batch, rows, 2, columns, 2, -1)
    for axis in (4, 2):
        first, second = jnp.unstack(x, axis=axis)
        x = jnp.where(first >= second, first, second)
    return x


class VGG16(nn.Module):
    classes: int
    width: int = 64
    smallest_image: ClassVar[int] = 2 ** len(STAGES)

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        for factor, depth in STAGES:
            for layer in range(1, depth + 1):
                x = ConvNorm(factor * self.width, use_bias=True)(x, train)
                # Pooling commutes with ReLU and leaves it a quarter of the work.
                x = nn.relu(max_pool(x) if layer == depth else x)
        return Head(self.classes)(x)
