"""Progress: a bar on a terminal, plain lines anywhere else."""

import contextlib
import datetime
import time
from collections.abc import Iterator
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 10


class Advance(Protocol):
    def __call__(self, steps: int = 1, note: str = "") -> None: ...


@contextlib.contextmanager
def progress_bar(description: str, total: int, shown: bool = True) -> Iterator[Advance]:
    """Yield `advance(steps, note)`, which shows the share done, the note and the time left."""
    console = Console()
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        speed_estimate_period=300,
        disable=not (shown and console.is_terminal),
    )
    task_id = bar.add_task(description, total=total, note="")
    last_line = time.monotonic()

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal last_line
        bar.update(task_id, advance=steps, note=note)
        if shown and bar.disable and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            (task,) = bar.tasks
            seconds = task.time_remaining
            left = "" if seconds is None else f"{datetime.timedelta(seconds=seconds)} left"
            parts = (description, f"{task.percentage:.0f}%", note, left)
            print("  ".join(filter(None, parts)), flush=True)

    with bar:
        yield advance
