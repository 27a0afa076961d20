"""Gradient ascent, with weights on its tokens, and NPO, whose gradient shrinks as it forgets."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.methods.objective import Objective, Retain
from unlearner.training.terms import Batch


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


class NPO(Objective):
    """Make the forget text less likely than it was, with a gradient that shrinks as it does."""

    name = "npo"
    paper = "arXiv 2404.05868"

    beta: PositiveFloat = 0.1
    """With a higher value, the gradient shrinks sooner as the answers become unlikely."""

    def reference(self, batch: Batch) -> Tensor:
        return batch.logprobs

    def forget_loss(self, batch: Batch) -> Tensor:
        log_ratio = batch.sum(batch.logprobs - batch.reference)
        return -2 / self.beta * logsigmoid(-self.beta * log_ratio)


class SimNPO(Objective):
    """NPO on each answer's mean loss, so that long and short answers are forgotten equally."""

    name = "simnpo"
    paper = "arXiv 2410.07163"

    beta: PositiveFloat = 2.5
    """With a higher value, the gradient shrinks sooner as the answers become unlikely."""
    delta: NonNegativeFloat = 1.0
    """The loss, in nats per token, at which the gradient starts to shrink."""

    def forget_loss(self, batch: Batch) -> Tensor:
        margin = -batch.mean(batch.logprobs) - self.delta
        return -2 / self.beta * logsigmoid(self.beta * margin)
