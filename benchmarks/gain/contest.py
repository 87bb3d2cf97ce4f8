"""A baseline that is tuned on validation data, and challengers that get its setting untuned."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mc_experiments.reporting.comparison import Setting, Trials, choose_setting
from mc_experiments.reporting.results import Group, Run
from mc_experiments.runs import RunFolder

TUNING_SEED = 100  # it and all later seeds are judged on validation data


class Job(NamedTuple):
    optimizer: str
    setting: Setting
    seed: int

    @property
    def choices(self) -> dict[str, Any]:
        given = {name: value for name, value in self.setting._asdict().items() if value is not None}
        tunes = self.seed >= TUNING_SEED
        return {"optimizer": self.optimizer, "seed": self.seed, "validation": tunes, **given}

    def folder(self, study: Path) -> RunFolder:
        rate, decay = self.setting
        name = f"{label(self.optimizer)}-rate{rate:g}" + (f"-decay{decay:g}" if decay else "")
        return RunFolder(study / f"{name}-seed{self.seed}")

    def outcome(self, study: Path) -> Run | None:
        """The run, once it has finished or diverged."""
        if not (folder := self.folder(study)).holds_run():
            return None
        run = Run(folder.path.name, folder.config(), folder.history(), folder.failure(), {})
        return None if run.status == "unfinished" else run


class Contest(NamedTuple):
    baseline: str
    challengers: Sequence[str]
    settings: Sequence[Setting] = (Setting(1e-3, None),)  # a decay of None is the optimizer's own
    seeds: Sequence[int] = (0, 1, 2)

    @property
    def split(self) -> str:
        """The data that scores it."""
        return "validation" if self.seeds[0] >= TUNING_SEED else "test"

    def tuning(self) -> list[Job]:
        jobs = [Job(self.baseline, setting, TUNING_SEED) for setting in self.settings]
        return jobs if len(jobs) > 1 else []

    def trials(self, study: Path) -> Trials:
        outcomes = {job.setting: job.outcome(study) for job in self.tuning()}
        return {setting: {TUNING_SEED: run} for setting, run in outcomes.items() if run}

    def chosen(self, study: Path) -> Setting | None:
        """None until every setting has been tried."""
        if not self.tuning():
            return self.settings[0]
        trials = self.trials(study)
        return choose_setting(trials) if len(trials) == len(self.settings) else None

    def reported(self, study: Path) -> list[Job]:
        setting = self.chosen(study)
        pairs = itertools.product([self.baseline, *self.challengers], self.seeds)
        return [Job(optimizer, setting, seed) for optimizer, seed in pairs] if setting else []

    def results(self, study: Path) -> Group:
        group: Group = {}
        for job in self.reported(study):
            if (run := job.outcome(study)) and run.status == "finished":
                group.setdefault(label(job.optimizer), {})[job.seed] = run
        return group


def label(optimizer: str) -> str:
    return optimizer.rpartition(":")[2]
