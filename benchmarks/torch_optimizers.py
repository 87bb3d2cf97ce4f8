"""The paper's nine optimizers in PyTorch, from their formulas: a peer, and the tests' reference."""

import dataclasses
import math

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
        weights = [self.b2**age for age in range(self.t)]
        rho = 1 + 2 * math.fsum(age * w for age, w in enumerate(weights)) / math.fsum(weights)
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
