"""A method for `bench rwku --methods` (after MUDMAN, arXiv 2506.12484)."""

from collections.abc import Sequence
from typing import ClassVar

from unlearner.methods.default.facts import DefaultForFacts
from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.training.gradients import Weighted
from unlearner.training.saves import State
from unlearner.training.updates import Adder, Update, descend


class Masked(Update):
    def __init__(self, lm: LM) -> None:
        self._weights = list(trainable(lm).values())

    def take(self, gradients: Adder, batches: Sequence[Weighted], state: State) -> list[float]:
        means: list[float] = []

        def gradient(batch: Weighted) -> list:
            means.extend(gradients.add([batch]))
            slopes = [weight.grad for weight in self._weights]
            state.optimiser.zero_grad()
            return slopes

        for weight, away, back in zip(self._weights, *map(gradient, batches), strict=True):
            weight.grad = back + away * (away * back >= 0)
        descend(state)
        return means


class SignMasking(DefaultForFacts):
    """`default`, forgetting only in the weights where that suits the retain set too."""

    name: ClassVar[str] = "sign-masking"

    def update(self, lm: LM) -> Update:
        return Masked(lm)
