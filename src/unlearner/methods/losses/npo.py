"""Negative preference optimisation."""

from typing import ClassVar

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.methods.objective import Objective
from unlearner.training.batch import Batch


class NPO(Objective):
    """Make the forget text less likely than it was, easing off as it fades."""

    name: ClassVar[str] = "npo"
    paper: ClassVar[str] = "arXiv 2404.05868"

    beta: PositiveFloat = 0.1
    """Higher values ease off sooner."""

    def reference(self, batch: Batch) -> Tensor:
        return batch.logprobs

    def forget_loss(self, batch: Batch) -> Tensor:
        log_ratio = batch.sum(batch.logprobs - batch.reference)
        return -2 / self.beta * logsigmoid(-self.beta * log_ratio)
