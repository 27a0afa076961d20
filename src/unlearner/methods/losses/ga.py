"""Gradient ascent: alone, with a retain loss, and with weights on its tokens."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from unlearner.methods.objective import Objective, Retain
from unlearner.training.batch import Batch


class GradientAscent(Objective):
    """Raise the loss on the forget text. Unbounded, so it can collapse the model."""

    name = "ga"
    paper = "as in TOFU, arXiv 2401.06121"

    retain: Retain = "none"

    def forget_loss(self, batch: Batch) -> Tensor:
        return batch.mean(batch.logprobs)


class GradientDifference(GradientAscent):
    """Gradient ascent on the forget text, and descent on the retain text."""

    name = "grad-diff"
    paper = "as in TOFU, arXiv 2401.06121"

    retain: Retain = "nll"


class WGA(Objective):
    """Gradient ascent in which a token counts less as it is forgotten."""

    name = "wga"
    paper = "arXiv 2502.19301"

    beta: PositiveFloat = 1.0
    """Each token's weight is its probability to this power."""

    def forget_loss(self, batch: Batch) -> Tensor:
        weight = (self.beta * batch.logprobs.detach()).exp()
        return batch.mean(weight * batch.logprobs)


class SatImp(Objective):
    """Gradient ascent on the tokens that are likely but not yet certain."""

    name = "satimp"
    paper = "arXiv 2505.11953"

    saturation: NonNegativeFloat = 5.0
    """The exponent of p in the weight of a token with probability p."""
    importance: NonNegativeFloat = 1.0
    """The exponent of 1 - p in that weight."""
    retain_weight: PositiveFloat = 0.1

    def forget_loss(self, batch: Batch) -> Tensor:
        probability = batch.logprobs.detach().exp()
        weight = probability**self.saturation * (1 - probability) ** self.importance
        return batch.mean(weight * batch.logprobs)
