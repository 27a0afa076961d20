"""Forget-data-only loss adjustment."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.data.example import Example
from unlearner.methods.losses.substitutes import refusal_pairs
from unlearner.methods.objective import Objective, Retain
from unlearner.models import LM
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.trainer import Run

_DIVERGENCES: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "total-variation": (lambda p: p.tanh() / 2, lambda v: v),
    "kl": (lambda p: p, lambda v: (v - 1).exp()),
    "pearson": (lambda p: p, lambda v: v**2 / 4 + v),
    "jensen-shannon": (lambda p: math.log(2) + logsigmoid(p), lambda v: -(2 - v.exp()).log()),
}
"""Each one's activation of a probability, and its convex conjugate."""


class FLAT(Objective):
    """Widen an f-divergence between a refusal's probability and the true answer's."""

    name = "flat"
    paper = "arXiv 2410.11143"

    divergence: Literal["total-variation", "kl", "pearson", "jensen-shannon"] = "total-variation"
    """Which f-divergence."""
    retain: Retain = "none"

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        return refusal_pairs(lm, examples, run)

    def forget_loss(self, batch: Batch) -> Tensor:
        activation, conjugate = _DIVERGENCES[self.divergence]
        refusal, true = activation(batch.mean(batch.logprobs.exp())).view(-1, 2).T
        return conjugate(true) - refusal
