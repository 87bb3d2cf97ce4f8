"""The paper's optimizers in PyTorch, from their formulas: peers, and the tests' reference."""

import dataclasses
import functools
import math
from collections.abc import Callable

import torch

Tensors = list[torch.Tensor]


@dataclasses.dataclass
class Published:
    """One tensor at a time, in place, as PyTorch optimizers have traditionally been written."""

    params: Tensors
    rule: str = "adam"  # or "radam", "adabelief"
    centre: str = "mc"  # or "gc", ""
    lr: float = 1e-3
    b1: float = 0.9
    b2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self.t = 0
        self.weight = self.age = 0.0  # the sums of b2**age and of age * b2**age
        self.m = [torch.zeros_like(p) for p in self.params]
        self.v = [torch.zeros_like(p) for p in self.params]

    def advance(self) -> tuple[float, float | None]:
        """The step size, and the divisor of `sqrt(v)` unless the step is not adaptive."""
        self.t += 1
        k1, k2 = 1 - self.b1**self.t, 1 - self.b2**self.t
        if self.rule != "radam":
            return self.lr / k1, math.sqrt(k2)
        limit = 2 / (1 - self.b2) - 1
        # Equal to limit - 2 t b2^t / k2, whose cancellation costs eight digits at b2 = 0.9999.
        self.age = self.b2 * (self.age + self.weight)
        self.weight = self.b2 * self.weight + 1
        rho = 1 + 2 * self.age / self.weight
        if rho < 5:
            return self.lr / k1, None
        r = math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        return self.lr * r * math.sqrt(k2) / k1, 1.0

    @torch.no_grad()
    def step(self, grads: Tensors) -> None:
        size, divisor = self.advance()
        for p, g, m, v in zip(self.params, grads, self.m, self.v, strict=True):
            if self.weight_decay and self.rule == "radam":
                p.mul_(1 - self.lr * self.weight_decay)
            elif self.weight_decay:
                g = g.add(p, alpha=self.weight_decay)
            if self.centre == "gc" and g.ndim > 1:
                g = g - g.mean(tuple(range(1, g.ndim)), keepdim=True)
            m.mul_(self.b1).add_(g, alpha=1 - self.b1)
            c = m - m.mean() if self.centre == "mc" else m
            sample = g - c if self.rule == "adabelief" else g
            v.mul_(self.b2).addcmul_(sample, sample, value=1 - self.b2)
            if self.rule == "adabelief":
                v.add_(self.eps)
            if divisor is None:
                p.add_(c, alpha=-size)
            else:
                p.addcdiv_(c, (v.sqrt() / divisor).add_(self.eps), value=-size)


class Foreach(Published):
    """MC without weight decay, with each operation applied to all tensors at once."""

    def step(self, grads: Tensors) -> None:
        size, divisor = self.advance()
        torch._foreach_lerp_(self.m, grads, 1 - self.b1)
        c = torch._foreach_sub(self.m, [m.mean() for m in self.m])
        samples = torch._foreach_sub(grads, c) if self.rule == "adabelief" else grads
        torch._foreach_mul_(self.v, self.b2)
        torch._foreach_addcmul_(self.v, samples, samples, 1 - self.b2)
        if self.rule == "adabelief":
            torch._foreach_add_(self.v, self.eps)
        if divisor is None:
            torch._foreach_add_(self.params, c, alpha=-size)
        else:
            roots = torch._foreach_sqrt(self.v)
            torch._foreach_add_(roots, self.eps * divisor)
            torch._foreach_addcdiv_(self.params, c, roots, -size * divisor)


class Compiled(Published):
    """MC without weight decay under `torch.compile`.

    A GPU gets one graph, which saves launches. A CPU gets one kernel for tensors of any length,
    as a graph takes its compiler minutes.
    """

    def step(self, grads: Tensors) -> None:
        size, divisor = self.advance()
        factors = (size * divisor, 1.0, self.eps * divisor) if divisor else (size, 0.0, 1.0)
        scalars = torch.tensor(factors, dtype=grads[0].dtype).to(grads[0].device, non_blocking=True)
        rows = list(zip(self.params, grads, self.m, self.v, strict=True))
        constants = self.b1, self.b2, self.eps if self.rule == "adabelief" else None
        if grads[0].is_cuda:
            _compile(*constants, dynamic=False)(rows, scalars)
        else:
            for row in rows:
                _compile(*constants, dynamic=True)([[x.view(-1).detach() for x in row]], scalars)


@functools.cache
def _compile(b1: float, b2: float, eps_root: float | None, dynamic: bool) -> Callable:
    def update(rows: list[Tensors], scalars: torch.Tensor) -> None:
        size, adapts, eps = scalars
        for p, g, m, v in rows:
            c = m.lerp_(g, 1 - b1) - m.mean()
            sample = g if eps_root is None else g - c
            v.copy_(b2 * v + (1 - b2) * sample**2 + (eps_root or 0))
            p.sub_(size * c / (adapts * v.sqrt() + eps))

    return torch.compile(update, dynamic=dynamic, fullgraph=True)
