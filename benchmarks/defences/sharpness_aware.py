"""A method for `bench rwku --methods` (after arXiv 2502.05374)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch.nn.utils import get_total_norm

from unlearner.methods.default.facts import DefaultForFacts
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.training.gradients import Weighted
from unlearner.training.saves import State
from unlearner.training.terms import RETAIN
from unlearner.training.updates import Adder, Update, descend


class Uphill(Update):
    def __init__(self, lm: LM, radius: float) -> None:
        self._weights, self._radius = list(trainable(lm).values()), radius

    def take(self, gradients: Adder, batches: Sequence[Weighted], state: State) -> list[float]:
        gradients.add([batch for batch in batches if batch.name != RETAIN])
        slopes = [weight.grad for weight in self._weights]
        state.optimiser.zero_grad()
        reach = self._radius / max(float(get_total_norm(slopes)), 1e-12)
        self._move(slopes, reach)
        means = gradients.add(batches)
        self._move(slopes, -reach)
        descend(state)
        return means

    @torch.no_grad()
    def _move(self, slopes: list, by: float) -> None:
        for weight, slope in zip(self._weights, slopes, strict=True):
            weight.add_(slope, alpha=by)


class SharpnessAware(DefaultForFacts):
    """`default`, with each gradient taken a short way towards relearning."""

    name: ClassVar[str] = "sharpness-aware"

    radius: float = 0.3

    def update(self, lm: LM) -> Update:
        return Uphill(lm, self.radius)
