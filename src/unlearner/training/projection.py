"""Take out of the forget gradient what would disturb the keep set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from unlearner.training.gradients import Weighted
from unlearner.training.saves import State
from unlearner.training.updates import Adder, Update


@dataclass(frozen=True)
class Treatment:
    """What happens to one matrix's forget gradient."""

    mask: Tensor | float = 1.0
    preserve: float = 0.0
    """The share of its part along the keep gradient that is removed."""
    strength: float = 1.0

    def applied(self, forget: Tensor, keep: Tensor) -> Tensor:
        masked = self.mask * forget
        along = (masked * keep).sum() / (keep.square().sum() + 1e-12)
        return self.strength * (masked - self.preserve * along * keep)


class Projected(Update):
    def __init__(self, treatments: Mapping[str, Treatment]) -> None:
        self._treatments = treatments

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        # Adam rescales each coordinate, which would undo the projection.
        return torch.optim.SGD(weights.values(), lr=lr, fused=True)

    def take(
        self, gradients: Adder, batches: Sequence[Weighted], state: State, step: Callable[[], None]
    ) -> list[float]:
        means, found = [], {}
        for batch in batches:
            means += gradients.add([batch])
            found[batch.name] = {n: w.grad for n, w in state.weights.items() if w.grad is not None}
            state.optimiser.zero_grad()
        for name, forget in found["forget"].items():
            keep = found.get("keep", {}).get(name, torch.zeros_like(forget))
            state.weights[name].grad = keep + self._treatments[name].applied(forget, keep)
        # A memorised row's gradient is almost nothing, so only the direction counts.
        parts = [w.grad for w in state.weights.values() if w.grad is not None]
        length = get_total_norm(parts).clamp_min(1e-12)
        for gradient in parts:
            gradient /= length
        step()
        return means
