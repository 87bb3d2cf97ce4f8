"""From the user's settings to a plan, its folder name and its record."""

import dataclasses
import importlib.metadata
import platform
import re
from pathlib import Path

import jax

from mc_experiments import data
from mc_experiments.data.types import Dataset
from mc_experiments.errors import UserError, choose
from mc_experiments.models import MODELS
from mc_experiments.runs import Config
from mc_experiments.settings import Plan, Recipe, Settings
from mc_experiments.training.devices import Devices
from mc_experiments.training.optimizers import OPTIMIZERS

PACKAGES = ("mc-optax", "jax", "optax", "flax", "orbax-checkpoint")


def make_plan(settings: Settings) -> Plan:
    kind = data.identify(settings.dataset)
    smallest = choose("model", settings.model, MODELS).smallest_image
    rule, centring = choose("optimizer", settings.optimizer, OPTIMIZERS)
    size = settings.image_size or max(kind.image_size, smallest)
    if size < smallest:
        raise UserError(f"{settings.model} needs an --image-size of {smallest} or more.")
    if settings.max_shift is not None and centring.max_shift is None:
        raise UserError(f"{settings.optimizer} has no guard for --max-shift to set.")
    defaults = {
        "epochs": kind.epochs,
        "image_size": size,
        "weight_decay": rule.weight_decay,
        "max_shift": centring.max_shift,
        "precision": "float32" if jax.default_backend() == "cpu" else "bfloat16",
        "padding": int(size * kind.padding_share),
        "flip": kind.flip,
    }
    given = {field.name: getattr(settings, field.name, None) for field in dataclasses.fields(Plan)}
    given["dataset"] = kind.label
    return Plan(**{k: defaults.get(k) if v is None else v for k, v in given.items()})  # type: ignore[arg-type]


def changes(settings: Settings) -> dict[str, object]:
    """The settings that are not the defaults of their dataset, model and optimizer."""
    bare = dataclasses.replace(settings, **dataclasses.asdict(Recipe()))
    plan, default = vars(make_plan(settings)), vars(make_plan(bare))
    names = (field.name for field in dataclasses.fields(Recipe))
    return {name: plan[name] for name in names if plan.get(name) != default.get(name)}


def folder_name(settings: Settings) -> str:
    """Such as `cifar100-resnet18-adam_mc-seed0-epochs2`."""
    plan = make_plan(settings)
    parts = [plan.dataset, plan.model, plan.optimizer, f"seed{plan.seed}"]
    parts += [f"{name}{value}" for name, value in changes(settings).items()]
    return re.sub(r"[^\w.-]+", "_", "-".join(parts))


def describe(settings: Settings, plan: Plan, dataset: Dataset, devices: Devices) -> Config:
    """The content of `config.json`. A run goes on only under equal `settings` and `data`."""
    kind = data.identify(settings.dataset)
    mean, deviation = kind.standardization or data.measure_channels(dataset.train.images)
    return {
        "settings": dataclasses.asdict(plan),
        "changes": changes(settings),
        "data": {
            "train_images": len(dataset.train.labels),
            "test_images": len(dataset.test.labels),
            "checksum": dataset.checksum(),
        },
        "inputs": {"mean": mean, "deviation": deviation, "classes": dataset.classes},
        "source": {
            "dataset": plan.dataset
            if plan.dataset == settings.dataset
            else _absolute(settings.dataset),
            "data_dir": settings.data_dir and _absolute(settings.data_dir),
        },
        "devices": devices.summary(),
        "versions": {
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in PACKAGES},
        },
    }


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().resolve())
