"""Reweighting by saturation and importance."""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch


class SatImp(Objective):
    """Gradient ascent on the tokens that are likely but not yet certain."""

    name: ClassVar[str] = "satimp"
    paper: ClassVar[str] = "arXiv 2505.11953"

    saturation: NonNegativeFloat = 5.0
    """The power of p in a token's weight."""
    importance: NonNegativeFloat = 1.0
    """The power of 1 - p in a token's weight."""
    retain_weight: PositiveFloat = 0.1

    def forget_loss(self, batch: Batch) -> Tensor:
        probability = batch.logprobs.detach().exp()
        weight = probability**self.saturation * (1 - probability) ** self.importance
        return batch.mean(weight * batch.logprobs)
