"""NPO without a reference."""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch


class SimNPO(Objective):
    """NPO on each answer's mean loss, so that long and short answers fade alike."""

    name: ClassVar[str] = "simnpo"
    paper: ClassVar[str] = "arXiv 2410.07163"

    beta: PositiveFloat = 2.5
    """Higher values ease off sooner."""
    delta: NonNegativeFloat = 1.0
    """The loss, in nats a token, at which it starts to ease off."""

    def forget_loss(self, batch: Batch) -> Tensor:
        margin = -batch.mean(batch.logprobs) - self.delta
        return -2 / self.beta * logsigmoid(self.beta * margin)
