"""Negative preference optimisation, with and without a reference."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch


class NPO(Objective):
    """Make the forget text less likely than it was, easing off as it fades."""

    name = "npo"
    paper = "arXiv 2404.05868"

    beta: PositiveFloat = 0.1
    """Higher values ease off sooner."""

    def reference(self, batch: Batch) -> Tensor:
        return batch.logprobs

    def forget_loss(self, batch: Batch) -> Tensor:
        log_ratio = batch.sum(batch.logprobs - batch.reference)
        return -2 / self.beta * logsigmoid(-self.beta * log_ratio)


class SimNPO(Objective):
    """NPO on each answer's mean loss, so that long and short answers fade alike."""

    name = "simnpo"
    paper = "arXiv 2410.07163"

    beta: PositiveFloat = 2.5
    """Higher values ease off sooner."""
    delta: NonNegativeFloat = 1.0
    """The loss, in nats a token, at which it starts to ease off."""

    def forget_loss(self, batch: Batch) -> Tensor:
        margin = -batch.mean(batch.logprobs) - self.delta
        return -2 / self.beta * logsigmoid(self.beta * margin)
