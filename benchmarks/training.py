"""Whole epochs of our trainer beside PyTorch. Each contender has a process to itself."""

import contextlib
import ctypes
import io
import itertools
import multiprocessing
import platform
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np

from benchmarks.section import Section
from benchmarks.timing import torch_can_compete
from mc_experiments.data.cifar import PIXEL_BYTES
from mc_experiments.reporting.markdown import table
from mc_experiments.runs import RunFolder
from mc_experiments.settings import Hardware, Settings
from mc_experiments.training import trainer
from mc_experiments.training.devices import Devices

CPU_STEPS, ACCELERATOR_STEPS = 5, 390  # an epoch; the latter is CIFAR's
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def ours(model: str, size: int, steps: int, folder: Path) -> float:
    """The second epoch, during which the first one's checkpoint is written."""
    rng = np.random.default_rng(0)
    for name, batches in ("train.bin", steps), ("test.bin", steps // 5):
        rng.integers(100, size=(128 * batches, 2 + PIXEL_BYTES), dtype=np.uint8).tofile(
            folder / name
        )
    (folder / "fine_label_names.txt").write_text("\n".join(map(str, range(100))))
    settings = Settings(dataset="cifar100", data_dir=folder, model=model, image_size=size, epochs=2)
    with contextlib.redirect_stdout(io.StringIO()):
        history = trainer.train(
            settings, RunFolder(folder / "run"), Devices.start(Hardware(devices=1))
        )
    return history[-1]["seconds"]


def authors_kind(model: str, size: int, steps: int, folder: Path) -> float:
    from benchmarks.torch_training import epoch_seconds

    return epoch_seconds(model, size, steps, folder, tuned=False)


def tuned(model: str, size: int, steps: int, folder: Path) -> float:
    from benchmarks.torch_training import epoch_seconds

    if platform.libc_ver()[0] == "glibc":  # reuse freed memory, as tcmalloc would
        for option, value in {M_TRIM_THRESHOLD: 2**31 - 1, M_MMAP_MAX: 0}.items():
            ctypes.CDLL(None).mallopt(option, value)
    return epoch_seconds(model, size, steps, folder, tuned=True)


def _apart(contender: Callable[..., float], *args: object) -> float:
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(contender, *args, Path(folder)).result()


def measure() -> Section:
    peers = {"the authors' kind": authors_kind, "tuned PyTorch": tuned}
    peers = peers if torch_can_compete() else {}
    rows, bars = [], {}
    for model, size in itertools.product(("resnet18", "vgg16"), (32, 64)):
        case = f"{model}, {size}x{size}"
        steps = CPU_STEPS if jax.default_backend() == "cpu" else ACCELERATOR_STEPS
        step, *others = (_apart(run, model, size, steps) / steps for run in (ours, *peers.values()))
        ratios = (f"{step / other:.2f}" for other in others)
        rows.append([case, steps, *(f"{time:.3g}" for time in (step, *others)), *ratios])
        bars[case] = {name: other / step for name, other in zip(peers, others, strict=True)}
        print(*rows[-1], sep="  ", flush=True)
    header = ["Case", "Steps", "ours", *peers, *(f"ours over {name}" for name in peers)]
    text = (
        "Seconds a step at batch 128, over one epoch with its evaluation and "
        "checkpoint, after compilation.\n\n" + table(header, rows)
    )
    return Section("Training", text, bars if peers else None)
