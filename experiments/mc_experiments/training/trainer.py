"""Starting, resuming and scoring a run."""

import contextlib
import dataclasses
import signal
import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from mc_experiments import data
from mc_experiments.data.types import Dataset, Request
from mc_experiments.errors import Diverged, UserError
from mc_experiments.reporting.curves import draw_curves
from mc_experiments.runs import FAILURE, PLOT, Config, Epoch, RunFolder
from mc_experiments.settings import Plan, Settings
from mc_experiments.training import checkpoints
from mc_experiments.training.checkpoints import Progress
from mc_experiments.training.devices import Devices, first_copy
from mc_experiments.training.loop import Loop, programs
from mc_experiments.training.planning import describe, make_plan
from mc_experiments.training.steps import Steps, flat


def train(settings: Settings, folder: RunFolder, devices: Devices) -> list[Epoch]:
    """Bring the run in `folder` to its end, from wherever it stands."""
    plan = make_plan(settings)
    dataset = _load(settings.dataset, settings.data_dir, plan, devices)
    config = describe(settings, plan, dataset, devices)
    devices.check_hosts_agree({"settings": config["settings"], "data": config["data"]})
    with devices.watching_hosts(), contextlib.ExitStack() as claimed:
        devices.from_leader(lambda: claimed.enter_context(folder.claim(config)))
        devices.say(f"run folder: {folder.path}")
        if devices.from_leader(folder.is_finished):
            devices.say("this run is already finished")
        else:
            _continue(config, dataset, folder, devices)
        history = devices.from_leader(folder.history)
        if devices.leads and not (folder.path / PLOT).exists():
            folder.write(PLOT, draw_curves(config, history))
    best = max(history, key=lambda epoch: epoch["test_accuracy"])
    devices.say(
        f"test accuracy: last {history[-1]['test_accuracy']:.2f}%, "
        f"best {best['test_accuracy']:.2f}% (epoch {best['epoch']})"
    )
    return history


def _continue(config: Config, dataset: Dataset, folder: RunFolder, devices: Devices) -> None:
    steps, seed = steps_of(config), np.int32(config["settings"]["seed"])
    restored = devices.from_leader(lambda: checkpoints.restore_state(folder, steps))
    if restored:
        state, progress = devices.replicate(restored[0]), restored[1]
        devices.say(f"resuming after step {progress.step} ({len(progress.history)} whole epochs)")
    else:
        state, progress = programs(steps, devices).start(devices.repeat(seed)), Progress(0, [], 0.0)
    if devices.leads:
        (folder.path / FAILURE).unlink(missing_ok=True)
        folder.write_history(progress.history)
    loop = Loop(steps, devices, state, progress)
    try:
        loop.run(dataset, folder)
    except Diverged as error:
        if devices.leads:
            folder.write(FAILURE, f"{error}\n")
        raise Diverged(
            f"{error}, so the run stops. {folder.path} keeps its last good checkpoint, if any."
        ) from None
    if len(loop.progress.history) < steps.plan.epochs:
        name = signal.Signals(loop.stop_signal).name
        devices.say(
            f"{name}: stopped and saved after step {loop.progress.step}. The same command resumes."
        )
    if loop.stop_signal:
        sys.exit(128 + loop.stop_signal)


def evaluate(folder: RunFolder, name: str | None, data_dir: Path | None, devices: Devices) -> None:
    """Score the checkpoint on the run's test set, which may have moved to `name` or `data_dir`."""
    config = devices.from_leader(folder.config)
    steps, source = steps_of(config), config["source"]
    _, variables = devices.from_leader(lambda: load_network(folder.path))
    data_dir = data_dir or (source["data_dir"] and Path(source["data_dir"]))
    dataset = _load(name or source["dataset"], data_dir, steps.plan, devices)
    if dataset.checksum() != config["data"]["checksum"]:
        raise UserError(f"these are not the images that {folder.path} was trained and tested on.")
    tally = programs(steps, devices).evaluate(*devices.replicate((variables, flat(dataset.test))))
    devices.say("test loss {:.4f}, accuracy {:.2f}%".format(*first_copy(tally).means()))


def load_network(path: Any) -> tuple[nn.Module, dict[str, Any]]:
    """A run's model and its latest variables: `model.apply(variables, images)` gives the logits."""
    folder = RunFolder(path)
    model, found = steps_of(folder.config()).model, checkpoints.restore(folder, variables=None)
    if not found:
        raise UserError(f"{folder.path} has no checkpoint.")
    return model, found["variables"]


def steps_of(config: Config) -> Steps:
    inputs = config["inputs"]
    return Steps(
        plan=dataclasses.replace(Plan(**config["settings"]), seed=0),
        classes=len(inputs["classes"]),
        train_images=config["data"]["train_images"],
        mean=tuple(inputs["mean"]),
        deviation=tuple(inputs["deviation"]),
    )


def _load(name: str, data_dir: Path | None, plan: Plan, devices: Devices) -> Dataset:
    if plan.batch_size % len(devices.every):
        raise UserError(
            f"--batch-size {plan.batch_size} does not divide among {len(devices.every)} devices."
        )
    request = Request(plan.image_size, data_dir, plan.limit, devices.room_for_data())
    dataset = data.load(data.identify(name), request)
    devices.say(
        f"data: {plan.dataset}, {len(dataset.train.labels):,} training and "
        f"{len(dataset.test.labels):,} test images of {plan.image_size}x{plan.image_size} "
        f"in {len(dataset.classes)} classes"
    )
    return dataset
