"""ResNet18 for small images: a 3x3 stem and no max pool."""

from typing import ClassVar

import flax.linen as nn
import jax

from mc_experiments.models.layers import ConvNorm, Head


class Block(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = nn.relu(ConvNorm(self.features, stride=self.stride)(x, train))
        y = ConvNorm(self.features)(y, train)
        if self.stride > 1:
            x = ConvNorm(self.features, size=1, stride=self.stride)(x, train)
        return nn.relu(x + y)


class ResNet18(nn.Module):
    classes: int
    width: int = 64
    smallest_image: ClassVar[int] = 1

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = nn.relu(ConvNorm(self.width)(x, train))
        for factor in (1, 2, 4, 8):
            x = Block(factor * self.width, stride=min(factor, 2))(x, train)
            x = Block(factor * self.width, stride=1)(x, train)
        return Head(self.classes)(x)
