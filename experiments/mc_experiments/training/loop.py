"""The epochs of one run."""

import contextlib
import dataclasses
import functools
import math
import signal
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from mc_experiments.data.types import Dataset, Split
from mc_experiments.errors import Diverged
from mc_experiments.progress import Advance, progress_bar
from mc_experiments.runs import Epoch, RunFolder
from mc_experiments.training.checkpoints import Progress, Saver
from mc_experiments.training.devices import Devices, first_copy
from mc_experiments.training.steps import State, Steps, Tally, flat

# A call has a fixed cost: on a CPU, mapping its scratch space takes a quarter of a step.
CPU_STEPS_A_CALL, ACCELERATOR_STEPS_A_CALL = 5, 100
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Programs(NamedTuple):
    start: Any
    train: Any
    evaluate: Any
    copy: Any


@functools.lru_cache(maxsize=4)
def programs(steps: Steps, devices: Devices) -> Programs:
    return Programs(
        start=devices.map(steps.start),
        train=devices.map(steps.train, donate_argnums=0),
        evaluate=devices.map(steps.evaluate),
        copy=devices.map(lambda state: jax.tree.map(jax.numpy.copy, state)),
    )


@contextlib.contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collect the first SIGTERM or Ctrl-C. A second Ctrl-C acts as usual."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, previous[signal.SIGINT])

    previous = {number: signal.signal(number, note) for number in STOP_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@dataclasses.dataclass
class Loop:
    steps: Steps
    devices: Devices
    state: State
    progress: Progress
    stop_signal: int = 0

    def run(self, dataset: Dataset, folder: RunFolder) -> None:
        """Train until the last epoch or a signal, and leave a checkpoint of that step."""
        plan, devices, compiled = self.steps.plan, self.devices, programs(self.steps, self.devices)
        train, test = devices.replicate((flat(dataset.train), flat(dataset.test)))
        last_step = plan.epochs * self.steps.per_epoch
        bar = progress_bar("training", last_step - self.progress.step, shown=devices.leads)
        with stop_requests() as requests, Saver(folder) as saver, bar as advance:
            while self.progress.step < last_step and not self.stop_signal:
                started = time.monotonic() - self.progress.seconds
                tally = self._train_epoch(train, requests, advance)
                history, seconds = self.progress.history, time.monotonic() - started
                if self.progress.step == (len(history) + 1) * self.steps.per_epoch:
                    tested = first_copy(compiled.evaluate(self.state.variables, test))
                    self._check(tested, "test")
                    epoch = _epoch(len(history) + 1, tally, tested, time.monotonic() - started)
                    devices.say(_line(epoch, plan.epochs))
                    history, seconds = [*history, epoch], 0.0
                self.progress = Progress(self.progress.step, history, seconds)
                # A save that outlasts an epoch makes the next one wait its turn, not the device.
                snapshot = compiled.copy(self.state)
                is_last = self.stop_signal or self.progress.step == last_step
                if devices.leads and (is_last or not saver.is_busy()):
                    saver.start(snapshot, self.progress)
            devices.from_leader(saver.wait)

    def _train_epoch(self, split: Split, requests: list[int], advance: Advance) -> Tally:
        """Each call is read only once the next is under way, so the device is never idle."""
        per_epoch, train = self.steps.per_epoch, programs(self.steps, self.devices).train
        most = CPU_STEPS_A_CALL if self.devices.on_cpu else ACCELERATOR_STEPS_A_CALL
        first = step = self.progress.step
        end, started = (step // per_epoch + 1) * per_epoch, time.monotonic()
        under_way: list[Any] = []
        while True:
            if step < end and not self.stop_signal:
                count = min(most, end - step)
                scalars = self.devices.repeat((np.int32(count), np.int32(max(requests, default=0))))
                self.state, report = train(self.state, split, *scalars)
                step += count
                under_way.append(report)
                if len(under_way) == 1 and step < end:
                    continue
            reached, tally, stop = first_copy(under_way.pop(0))
            self.stop_signal = int(stop)
            if taken := int(reached) - self.progress.step:
                self.progress = self.progress._replace(step=int(reached))
                self._check(tally, "training")
                images = (reached - first) * self.steps.plan.batch_size
                note = f"epoch {end // per_epoch}  loss {tally.means()[0]:.3f}"
                advance(taken, f"{note}  {images / (time.monotonic() - started):,.0f} images/s")
            if not under_way and (step == end or self.stop_signal):
                return tally

    def _check(self, tally: Tally, kind: str) -> None:
        if not math.isfinite(tally.loss):
            raise Diverged(f"the {kind} loss is {tally.loss} by step {self.progress.step}")


def _epoch(number: int, train: Tally, test: Tally, seconds: float) -> Epoch:
    (train_loss, train_accuracy), (test_loss, test_accuracy) = train.means(), test.means()
    return Epoch(
        epoch=number,
        train_loss=train_loss,
        train_accuracy=train_accuracy,
        test_loss=test_loss,
        test_accuracy=test_accuracy,
        seconds=round(seconds, 3),
    )


def _line(epoch: Epoch, epochs: int) -> str:
    return (
        "epoch {epoch}/{epochs}  train loss {train_loss:.3f}, accuracy {train_accuracy:.2f}%  "
        "test loss {test_loss:.3f}, accuracy {test_accuracy:.2f}%  {seconds:.1f} s"
    ).format(**epoch, epochs=epochs)
