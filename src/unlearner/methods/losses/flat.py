"""Forget-data-only loss adjustment."""

import math
from collections.abc import Callable
from typing import Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.methods.losses.substitutes import refusal_pairs
from unlearner.methods.objective import Objective, Retain
from unlearner.training.batch import Batch

_DIVERGENCES: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "total-variation": (lambda p: p.tanh() / 2, lambda v: v),
    "kl": (lambda p: p, lambda v: (v - 1).exp()),
    "pearson": (lambda p: p, lambda v: v**2 / 4 + v),
    "jensen-shannon": (lambda p: math.log(2) + logsigmoid(p), lambda v: -(2 - v.exp()).log()),
}
"""For each f-divergence, the activation that is applied to a probability, and the conjugate f*."""


class FLAT(Objective):
    """Widen an f-divergence between a refusal's probability and the true answer's."""

    name = "flat"
    paper = "arXiv 2410.11143"

    divergence: Literal["total-variation", "kl", "pearson", "jensen-shannon"] = "total-variation"
    """The f-divergence to use."""
    retain: Retain = "none"

    encode = staticmethod(refusal_pairs)

    def forget_loss(self, batch: Batch) -> Tensor:
        activation, conjugate = _DIVERGENCES[self.divergence]
        refusal, true = activation(batch.mean(batch.logprobs.exp())).view(-1, 2).T
        return conjugate(true) - refusal
