"""Forget-data-only loss adjustment."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.data.example import Example
from unlearner.methods.losses.substitutes import refusal_pairs
from unlearner.methods.objective import Objective
from unlearner.models import LM
from unlearner.training.batch import Batch
from unlearner.training.terms import TrainingSample
from unlearner.training.trainer import Run


class FLAT(Objective):
    """Widen an f-divergence between a refusal's probability and the true answer's."""

    name: ClassVar[str] = "flat"
    paper: ClassVar[str] = "arXiv 2410.11143"

    divergence: Literal["total-variation", "kl", "pearson", "jensen-shannon"] = "total-variation"
    """Which f-divergence."""
    retain: Literal["none", "nll", "kl"] = "none"

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        return refusal_pairs(lm, examples, run)

    def forget_loss(self, batch: Batch) -> Tensor:
        refusal, true = self._activation(batch.mean(batch.logprobs.exp())).view(-1, 2).T
        return self._conjugate(true) - refusal

    def _activation(self, probability: Tensor) -> Tensor:
        if self.divergence == "total-variation":
            return probability.tanh() / 2
        if self.divergence == "jensen-shannon":
            return math.log(2) + logsigmoid(probability)
        return probability

    def _conjugate(self, value: Tensor) -> Tensor:
        if self.divergence == "kl":
            return (value - 1).exp()
        if self.divergence == "pearson":
            return value**2 / 4 + value
        if self.divergence == "jensen-shannon":
            return -(2 - value.exp()).log()
        return value
