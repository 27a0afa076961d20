"""Methods that train the predictions on the forget text towards another distribution."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import one_hot

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.objective import Objective, Retain
from unlearner.models import LM
from unlearner.training.reference import cross_entropy, distribution
from unlearner.training.terms import Batch, Term, TrainingSample
from unlearner.training.trainer import Run

_BOUND_SAMPLES = 32
"""The starting value of the retain loss is measured on this many samples."""


class UNDIAL(Objective):
    """Distil from the original, with each true token's logit lowered."""

    name = "undial"
    paper = "arXiv 2402.10052"

    beta: PositiveFloat = 10.0
    """How far the true token's logit is lowered."""
    retain: Retain = "none"

    def reference(self, batch: Batch) -> Tensor:
        lowered = self.beta * one_hot(batch.targets, batch.logits.shape[-1])
        return distribution(batch.logits - lowered)

    def forget_loss(self, batch: Batch) -> Tensor:
        return batch.mean(cross_entropy(batch.logits.log_softmax(-1), batch.reference))


class CEU(Objective):
    """Train towards the model's own prediction with the true token ruled out."""

    name = "ceu"
    paper = "arXiv 2503.01224"

    retain: Retain = "none"

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        # An answer's first token is mostly style, so it is not trained unless it is the only one.
        rows = (row for (row,) in super().encode(lm, examples, run))
        return [(row.only(range(1, len(row.scored)) or [0]),) for row in rows]

    def forget_loss(self, batch: Batch) -> Tensor:
        others = batch.logits.detach().scatter(1, batch.targets[:, None], -torch.inf).softmax(-1)
        return batch.mean(-(others * batch.logits.log_softmax(-1)).sum(-1))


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
