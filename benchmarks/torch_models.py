"""The paper's two networks in PyTorch: a peer, and the tests' reference."""

import torch
from torch import nn


def conv_norm(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = False
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def head(inputs: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, stride=stride)
        self.second = conv_norm(outputs, outputs)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18(classes: int, width: int = 64) -> nn.Module:
    layers = [
        conv_norm(3, width),
        nn.ReLU(inplace=True),
        Block(width, width, 1),
        Block(width, width, 1),
    ]
    for inputs in (width, 2 * width, 4 * width):
        layers += [Block(inputs, 2 * inputs, 2), Block(2 * inputs, 2 * inputs, 1)]
    return nn.Sequential(*layers, *head(8 * width, classes))


def vgg16(classes: int, width: int = 64) -> nn.Module:
    layers, inputs = [], 3
    for factor, depth in [(1, 2), (2, 2), (4, 3), (8, 3), (8, 3)]:
        for _ in range(depth):
            layers += [conv_norm(inputs, factor * width, bias=True), nn.ReLU(inplace=True)]
            inputs = factor * width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, *head(inputs, classes))


MODELS = {"resnet18": resnet18, "vgg16": vgg16}
