"""Weighted gradient ascent."""

from typing import ClassVar

from pydantic import PositiveFloat
from torch import Tensor

from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch


class WGA(Objective):
    """Gradient ascent in which a token counts less as it is forgotten."""

    name: ClassVar[str] = "wga"
    paper: ClassVar[str] = "arXiv 2502.19301"

    beta: PositiveFloat = 1.0
    """The power of a token's probability that weighs it."""

    def forget_loss(self, batch: Batch) -> Tensor:
        weight = (self.beta * batch.logprobs.detach()).exp()
        return batch.mean(weight * batch.logprobs)
