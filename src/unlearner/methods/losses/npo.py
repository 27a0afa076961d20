"""Negative preference optimisation, with and without a reference."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.methods import Batch, Objective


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
