"""The parameter shapes on which optimizer steps are timed."""

import jax
import numpy as np

from mc_experiments.models import MODELS

Shapes = list[tuple[int, ...]]


def network(name: str) -> Shapes:
    variables = jax.eval_shape(MODELS[name](100).init, jax.random.key(0), np.zeros((1, 32, 32, 3)))
    return [leaf.shape for leaf in jax.tree.leaves(variables["params"])]


def transformer(width: int = 768, depth: int = 12) -> Shapes:
    """GPT-2's smallest size: 124M parameters."""
    dense = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    block = [*dense, *(shape[1:] for shape in dense), *[(width,)] * 4]
    return [(50257, width), (1024, width), *block * depth, (width,), (width,)]


def small_leaves() -> Shapes:
    return [(64,), (256,), (32, 32), (3, 3, 8, 16), (100, 10)] * 200


TREES = {
    "ResNet18": lambda: network("resnet18"),
    "VGG16": lambda: network("vgg16"),
    "transformer": transformer,
    "1,000 small leaves": small_leaves,
}
