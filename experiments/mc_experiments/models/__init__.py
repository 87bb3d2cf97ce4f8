"""The paper's networks, as its authors ran them."""

from mc_experiments.models.resnet import ResNet18
from mc_experiments.models.vgg import VGG16

MODELS: dict[str, type[ResNet18 | VGG16]] = {"resnet18": ResNet18, "vgg16": VGG16}
