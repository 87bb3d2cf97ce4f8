"""`mc-optax train`."""

import dataclasses
from pathlib import Path

from mc_experiments.settings import Hardware, Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Hardware, Settings):
    """Train an image classifier. The same command resumes a run that did not finish."""

    out: str | None = None
    """The run folder, on disk or at gs://. By default one under runs/, named after the settings."""
    evaluate: bool = False
    """Do not train, but score the run in that folder on its test set."""


def run(options: Options) -> None:
    from mc_experiments.runs import RunFolder
    from mc_experiments.training import planning, trainer
    from mc_experiments.training.devices import Devices

    devices = Devices.start(options)
    devices.say(f"devices: {devices.summary()}")
    folder = RunFolder(options.out or Path("runs", planning.folder_name(options)))
    if options.evaluate:
        moved = options.dataset if options.dataset != Settings.dataset else None
        trainer.evaluate(folder, moved, options.data_dir, devices)
    else:
        trainer.train(options, folder, devices)
