"""The table of studies."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.gain.contest import Contest
from benchmarks.gain.images import Images
from benchmarks.gain.language import Language
from mc_experiments.reporting.comparison import Setting

CENTRED = ("adam_gc", "adam_mc_paper", "adam_mc")
HALVES = ("benchmarks.gain.ablation:vectors_only", "benchmarks.gain.ablation:kernels_only")
IDEAS = (
    "adam_mc_filter",
    HALVES[0],
    *(
        f"benchmarks.gain.ideas:{name}"
        for name in (
            "nine_tenths",
            "whole_mean",
            "whole_for_filters",
            "every_filter",
            "centred_step",
        )
    ),
)
SCALED_DOWN = {"limit": 10_000, "width": 32, "epochs": 50, "precision": "bfloat16"}
RATES = [Setting(rate, None) for rate in (3e-4, 1e-3, 3e-3)]
RATES_WITH_DECAY = [Setting(rate, 0.1) for rate in (1e-3, 3e-3, 1e-2)]
# A step shrinks the weights by rate times decay. This varies that product, then lowers the rate.
RATES_AND_DECAYS = [
    *(Setting(3e-3, decay) for decay in (0.3, 1, 3)),
    *(Setting(rate, decay) for rate, decay in [(1e-3, 3), (3e-4, 10)]),
]
# VGG16 trains slowly at the highest of those rates, and fits less of its training set.
GENTLER_RATES_AND_DECAYS = [
    *(Setting(rate, decay) for rate in (3e-3, 1e-3) for decay in (0.3, 1)),
    Setting(3e-4, 3),
]


class Study(NamedTuple):
    title: str
    description: str
    task: Images | Language
    contests: Sequence[Contest]
    shows_means: bool = False
    shows_curves: bool = False  # of its first contest


STUDIES = {
    "paper": Study(
        "ResNet18 at the paper's size",
        "All 50,000 training images, 100 epochs, and the paper's recipe and rate.",
        Images.of(),
        [Contest("adam", CENTRED)],
        shows_means=True,
        shows_curves=True,
    ),
    "resnet": Study(
        "ResNet18, scaled down",
        "Half the width, 10,000 training images at 16x16, and 50 epochs.",
        Images.of(**SCALED_DOWN, image_size=16),
        [
            Contest("adam", CENTRED + HALVES, RATES),
            Contest("adamw", ["adamw_mc"], RATES_AND_DECAYS),
            Contest("radam", ["radam_mc"], seeds=[0]),
            Contest("adabelief", ["adabelief_mc"], seeds=[0]),
        ],
        shows_means=True,
        shows_curves=True,
    ),
    "all_images": Study(
        "ResNet18, scaled down, on all images",
        "Half the width, all 50,000 training images at 16x16, 25 epochs, and the paper's rate.",
        Images.of(width=32, image_size=16, epochs=25, precision="float32"),
        [Contest("adam", ["adam_mc_paper", "adam_mc"], seeds=[0, 1])],
    ),
    "vgg": Study(
        "VGG16, scaled down",
        "A quarter of the width, 10,000 training images at 32x32, and 50 epochs. "
        "Adam has the paper's rate.",
        Images.of(**SCALED_DOWN | {"width": 16}, model="vgg16"),
        [
            Contest("adam", CENTRED),
            Contest("adamw", ["adamw_mc"], GENTLER_RATES_AND_DECAYS),
        ],
    ),
    "ideas": Study(
        "Other defaults",
        "The scaled-down ResNet18, on seeds of its own and **scored on validation images**. "
        "`benchmarks/gain/ideas.py` defines the candidates.",
        Images.of(**SCALED_DOWN | {"precision": "float32"}, image_size=16),
        [
            Contest("adam", ("adam_mc_paper", "adam_mc", *IDEAS), seeds=range(101, 105)),
            Contest(
                "adamw",
                ("adamw_mc", "benchmarks.gain.ideas:plain_decay"),
                [Setting(1e-3, 3)],  # as `resnet` chose
                seeds=range(101, 105),
            ),
        ],
        shows_means=True,
    ),
    "finetuning": Study(
        "Fine-tuning a pretrained ResNet18",
        "timm's `resnet18.a1_in1k` on 5,000 training and 5,000 test images at 64x64, for 5 epochs "
        "of a cosine schedule.",
        Images.of(
            model="examples.pretrained:ResNet18",
            limit=5_000,
            image_size=64,
            epochs=5,
            schedule="cosine",
        ),
        [Contest("adamw", ["adamw_mc"], RATES_WITH_DECAY)],
    ),
    "language": Study(
        "A transformer language model",
        "Three layers of width 128 predict the next byte of Python's standard library, and are "
        "tested on other modules of it. 3,000 steps of 32 times 64 bytes, on a cosine schedule.",
        Language(),
        [Contest("adamw", ["adamw_mc"], RATES_WITH_DECAY)],
    ),
}
