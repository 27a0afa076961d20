"""The parameter pathway of Synchronized Backflow Unlearning."""

import math
from typing import ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from unlearner.methods import Batch, Objective


class SBU(Objective):
    """Train the predictions on the forget answers towards a uniform distribution."""

    name = "sbu"
    paper = "in the style of arXiv 2602.17692"
    # The rates are high, because flattening changes no ranking until it is nearly complete.
    usual_lr: ClassVar[dict[str, float]] = {"lora": 2e-3, "full": 1e-4}

    epochs: PositiveInt = 4
    forget_weight: PositiveFloat = 1.5
    temperature: PositiveFloat = 2.0
    """Softens the predictions before they are compared."""
    direction: Literal["forward", "reverse"] = "forward"
    """KL(uniform ‖ model), or KL(model ‖ uniform)."""

    def forget_loss(self, batch: Batch) -> Tensor:
        logprobs = (batch.logits / self.temperature).log_softmax(-1)
        uniform = -math.log(logprobs.shape[-1])
        if self.direction == "forward":
            distance = uniform - logprobs.mean(-1)
        else:
            distance = (logprobs.exp() * logprobs).sum(-1) - uniform
        return self.temperature**2 * batch.mean(distance)
