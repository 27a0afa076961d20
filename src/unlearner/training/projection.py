"""Take out of the forget gradient what would disturb the retain set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from unlearner.training.gradients import WeightedBatch
from unlearner.training.saves import TrainingState
from unlearner.training.terms import FORGET, RETAIN
from unlearner.training.updates import Adder, Update, descend


@dataclass(frozen=True)
class GradientProjection:
    """What happens to one matrix's forget gradient."""

    mask: Tensor | float = 1.0
    preserve: float = 0.0
    """The share of its part along the retain gradient that is removed."""
    strength: float = 1.0

    def applied(self, forget: Tensor, retain: Tensor) -> Tensor:
        masked = self.mask * forget
        along = (masked * retain).sum() / (retain.square().sum() + 1e-12)
        return self.strength * (masked - self.preserve * along * retain)


class Projected(Update):
    def __init__(self, treatments: Mapping[str, GradientProjection], *, by_adam: bool) -> None:
        self._treatments, self._by_adam = treatments, by_adam

    def optimiser(self, weights: dict[str, Tensor], lr: float) -> torch.optim.Optimizer:
        if self._by_adam:
            return super().optimiser(weights, lr)
        return torch.optim.SGD(weights.values(), lr=lr, fused=True)

    def take(
        self, gradients: Adder, batches: Sequence[WeightedBatch], state: TrainingState
    ) -> list[float]:
        means, by_term = [], {}
        for batch in batches:
            means += gradients.add([batch])
            by_term[batch.name] = {
                n: w.grad for n, w in state.weights.items() if w.grad is not None
            }
            state.optimiser.zero_grad()
        for name, forget in by_term[FORGET].items():
            retain = by_term.get(RETAIN, {}).get(name, torch.zeros_like(forget))
            state.weights[name].grad = retain + self._treatments[name].applied(forget, retain)
        # A memorised row's gradient is almost nothing, so only the direction counts.
        parts = [w.grad for w in state.weights.values() if w.grad is not None]
        length = get_total_norm(parts).clamp_min(1e-12)
        for gradient in parts:
            gradient /= length
        descend(state)
        return means
