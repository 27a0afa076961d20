"""Gradient ascent."""

from typing import ClassVar, Literal

from torch import Tensor

from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch


class GradientAscent(Objective):
    """Raise the loss on the forget text. Unbounded, so it can collapse the model."""

    name: ClassVar[str] = "ga"
    paper: ClassVar[str] = "as in TOFU, arXiv 2401.06121"

    retain: Literal["none", "nll", "kl"] = "none"

    def forget_loss(self, batch: Batch) -> Tensor:
        return batch.mean(batch.logprobs)
