"""Primal-dual unlearning."""

from dataclasses import replace

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from unlearner.data.training import TrainingData
from unlearner.methods import Batch, Objective
from unlearner.models import LM
from unlearner.training.terms import Term
from unlearner.training.trainer import Run

_BOUND_SAMPLES = 32
"""The starting value of the retain loss is measured on this many samples."""


class PDU(Objective):
    """Flatten the logits on the forget text, while a multiplier bounds the retain loss."""

    name = "pdu"
    paper = "arXiv 2506.05314"
    can_be_private = False
    can_learn_weight = False

    retain_weight: PositiveFloat = 100.0
    """The multiplier's starting value."""
    slack: NonNegativeFloat = 0.1
    """How far above its starting value the retain loss may go."""
    dual_lr: NonNegativeFloat = 5.0
    """The multiplier's step size."""
    warm_up: NonNegativeInt = 1
    """The number of epochs before the multiplier starts to change."""

    def forget_loss(self, batch: Batch) -> Tensor:
        return batch.mean((batch.logits.amax(-1) - batch.logits.mean(-1)) ** 2)

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget, retain = super().terms(lm, data, run)
        first = retain.samples[:_BOUND_SAMPLES]
        if not first:
            return [forget]
        with torch.no_grad():
            batches = (Batch(lm, [first[at] for at in pack]) for pack in lm.passes(first))
            losses = list(map(retain.loss, batches))
        bound = float(torch.cat(losses).mean()) + self.slack

        def reweigh(step: int, multiplier: float, loss: float) -> float:
            if step < self.warm_up * forget.steps_per_epoch:
                return multiplier
            return max(0.0, multiplier + self.dual_lr * (loss - bound))

        return [forget, replace(retain, reweigh=reweigh)]
