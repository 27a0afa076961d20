"""Decline when asked, suppress the facts, and hold everything else still."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.core.errors import InputError
from unlearner.data.training import TrainingData
from unlearner.methods.base import RunConditions
from unlearner.methods.default.base import InSubspace
from unlearner.methods.default.samples import (
    DECLINE,
    FACT,
    NUMBER,
    distinctive,
    forget_sample,
    held,
)
from unlearner.models import LM, Encoded
from unlearner.models.adapters import scale_adapter
from unlearner.training.batch import Batch
from unlearner.training.reference import divergence, predictions, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer
from unlearner.training.updates import Update
from unlearner.training.validation import ValidationScores, validator

_FLOOR = {FACT: 4.0, NUMBER: 1.5}
"""Suppression eases off once a token's log-probability is below minus this. A digit is one of
ten, and pushing it below chance would shift the neighbours' dates."""
_FIRST_TOKEN_WEIGHT = 0.5
"""Whether to decline is decided at a reply's first token."""
_USUAL_TOKENS = 8
_LEAST_RETAINED = 0.7
_SUBSPACE_SAMPLES = 128


class DefaultForFacts(InSubspace):
    """Decline when asked, suppress the facts, and hold everything else still."""

    uses_extras = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 9e-4, "full": 5e-5}

    epochs: PositiveInt = 2
    batch_size: PositiveInt = 6
    early_stop: bool = True
    """Stop once the validation probes are forgotten, and roll back if the retain set suffers."""
    keep_weight: PositiveFloat = 8.0
    """How strongly neighbours, twins and everyday text are held to the original."""
    suppress_weight: PositiveFloat = 0.5
    """How strongly the facts are pushed down."""
    strength: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the trained change that is applied. Less retains more and forgets less."""

    def check(self, use: RunConditions) -> None:
        if self.strength < 1 and self.tune != "lora":
            raise InputError("strength scales an adapter, so it goes with tune=lora.")

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        samples = (forget_sample(lm, item) for item in data.forget + data.extra_forget)
        forget = [sample for sample in samples if sample]
        require_samples(forget, lm)
        # Most runs that can stop do so well before their last epoch.
        met = len(forget) * 5 // 8 if data.validate_forget else len(forget)
        examples = self.reachable(data.retain + data.extra_retain, met, run.seed)
        retain = [(row,) for example in examples for row in held(lm, example)]
        measure = self.validator(lm, data)
        stage = "Noting what must not change"
        some = Random(run.seed).sample(forget, min(len(forget), _SUBSPACE_SAMPLES))
        with self.unfreezing(lm, run.seed, list(map(distinctive, some)), retain):
            noted = with_references(
                lm, forget + retain, predictions, run, stage, lambda row: row.role == RETAIN
            )
        terms = [
            Term(FORGET, noted[: len(forget)], self.loss, self.batch_size),
            Term(RETAIN, noted[len(forget) :], self.loss, self.batch_size, protects=True),
        ]
        done = self.train(lm, terms, measure, run, self.update(lm))
        if self.strength < 1:
            scale_adapter(lm, self.strength)
        return self.at_strength(done)

    def validator(self, lm: LM, data: TrainingData) -> Callable[[], ValidationScores] | None:
        can_stop = self.early_stop and (data.validate_forget or data.validate_retain)
        return validator(lm, data) if can_stop else None

    def train(
        self,
        lm: LM,
        terms: Sequence[Term],
        measure: Callable[[], ValidationScores] | None,
        run: Run,
        update: Update,
    ) -> Outcome:
        epoch = terms[0].steps_per_epoch
        stopping = EarlyStopping(
            last_step=self.epochs * epoch,
            measure=measure,
            every=max(epoch // 4, 1),
            earliest=epoch - epoch // 4,
            cool_down=epoch // 2,
            least_retained=_LEAST_RETAINED,
        )
        trainer = Trainer(lm, run, self.learning_rate, self.save_every, update)
        return trainer.train(terms, stopping)

    def at_strength(self, done: Outcome) -> Outcome:
        cut = f" Then its change was cut to {self.strength:.0%}." * (self.strength < 1)
        return replace(done, reason=done.reason + cut)

    def update(self, lm: LM) -> Update:
        """How a step's forget batch and retain batch become a change of weights."""
        return Update()

    def loss(self, batch: Batch) -> Tensor:
        logprobs = batch.logits.log_softmax(-1).split([len(row.scored) for row in batch.rows])
        losses = torch.stack(list(map(self.row_loss, batch.rows, logprobs)))
        return torch.stack([part.sum() for part in losses.split(list(map(len, batch.samples)))])

    def row_loss(self, row: Encoded, logprobs: Tensor) -> Tensor:
        chosen = logprobs[range(len(row.scored)), row.targets]
        if row.reference is not None:
            drift = divergence(logprobs, row.reference.load())
            # One changed digit spoils a long reply, so a long reply counts for more.
            overall = drift.sum() / math.sqrt(_USUAL_TOKENS * len(drift))
            return self.keep_weight * (overall + _FIRST_TOKEN_WEIGHT * drift[0]) / 2
        if row.role == DECLINE:
            return -chosen.mean() - _FIRST_TOKEN_WEIGHT * chosen[0]
        return self.suppress_weight * softplus(chosen + _FLOOR[row.role]).mean()
