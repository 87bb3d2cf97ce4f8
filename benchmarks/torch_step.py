"""PyTorch's optimizer steps, ready to be timed."""

import functools
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.timing import WARM_STEPS, Run
from benchmarks.torch_optimizers import Compiled, Foreach, Published, Tensors

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def centralized(rule: str, arrays: list[np.ndarray]) -> dict[str, Run]:
    runs, grads = {}, _tensors(arrays)
    for name, kind in {"eager": Published, "foreach": Foreach, "compiled": Compiled}.items():
        optimizer = kind(_tensors(arrays), rule)
        for _ in range(WARM_STEPS):
            optimizer.advance()
        runs[f"{name} PyTorch MC"] = _repeated(functools.partial(optimizer.step, grads))
    return runs


def fused_adam(arrays: list[np.ndarray]) -> Run:
    params = _tensors(arrays)
    for param in params:
        param.grad = param.clone()
    return _repeated(torch.optim.Adam(params, fused=True).step)


def _tensors(arrays: list[np.ndarray]) -> Tensors:
    return [torch.tensor(array, device=DEVICE) for array in arrays]


def _repeated(step: Callable[[], object]) -> Run:
    def run(count: int) -> None:
        for _ in range(count):
            step()
        getattr(torch, DEVICE).synchronize()

    return run
