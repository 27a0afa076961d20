"""`default` for records without a base."""

import math
from dataclasses import replace
from difflib import SequenceMatcher
from random import Random
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.core.text import Span, words
from unlearner.data.example import Example
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.base import ScalableMethod
from unlearner.methods.default.subspace import SubspaceMethod
from unlearner.methods.losses.replacement import REFUSALS, with_reply
from unlearner.models import LM, Encoded
from unlearner.training.reference import divergence, predictions, with_references
from unlearner.training.stopping import EarlyStopping, validator
from unlearner.training.terms import FORGET, RETAIN, Batch, Term, TrainingSample, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer

DECLINE, FACT, NUMBER = "decline", "fact", "number"
"""The roles of the forget rows. Each role has its own loss."""
_SUPPRESSION_FLOOR = {FACT: 4.0, NUMBER: 1.5}
"""Suppression fades out once a token's log-probability is below minus this. A digit is one of ten,
and pushing it below chance would shift the dates of other subjects."""
_FIRST_TOKEN_WEIGHT = 0.5
"""The first token has extra weight, because it decides whether the reply is a refusal."""
_TYPICAL_REPLY_TOKENS = 8
"""For a reply of this length, the retain loss is the mean over its tokens."""
_MIN_RETAINED = 0.7
"""Training rolls back if less than this share of the retain probes is still answered."""
_SUBSPACE_SAMPLES = 128
"""The adapter's input directions are computed from at most this many forget samples."""
_EXPECTED_SHARE_OF_EPOCHS = 5 / 8
"""Most runs with early stopping end well before their last epoch, and need fewer retain rows."""
_REFUSAL_ROOM = 16
"""A forget example must leave room for this many tokens, so that its refusal fits the context."""


class DefaultForFacts(SubspaceMethod, ScalableMethod):
    """Refuse the questions, suppress the facts, and leave everything else unchanged."""

    uses_extras = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 9e-4, "full": 5e-5}

    epochs: PositiveInt = 2
    batch_size: PositiveInt = 6
    early_stop: bool = True
    """Stop once the validation probes are forgotten, and roll back if the retain set suffers."""
    keep_weight: PositiveFloat = 8.0
    """The weight of the KL loss on neighbours, twins and everyday text."""
    suppress_weight: PositiveFloat = 0.5
    """The weight of the loss that makes the facts unlikely."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        samples = (_forget_sample(lm, item) for item in data.forget + data.extra_forget)
        forget = [sample for sample in samples if sample]
        require_samples(forget, lm)
        share = _EXPECTED_SHARE_OF_EPOCHS if data.validate_forget else 1
        examples = data.retain + data.extra_retain
        examples = self.retain_subset(examples, int(share * len(forget)), run.seed)
        retain = [(row,) for example in examples for row in _retain_rows(lm, example)]
        can_stop = self.early_stop and (data.validate_forget or data.validate_retain)
        measure = validator(lm, data) if can_stop else None
        stage = "Scoring the retain set"
        chosen = Random(run.seed).sample(forget, min(len(forget), _SUBSPACE_SAMPLES))
        with self.unfreezing(lm, run.seed, list(map(_distinctive_rows, chosen)), bool(retain)):
            cached = with_references(
                lm, forget + retain, predictions, run, stage, lambda row: row.role == RETAIN
            )
        terms = [
            Term(FORGET, cached[: len(forget)], self.loss, self.batch_size),
            Term(RETAIN, cached[len(forget) :], self.loss, self.batch_size),
        ]
        epoch = terms[0].steps_per_epoch
        stopping = EarlyStopping(
            last_step=self.epochs * epoch,
            measure=measure,
            every=max(epoch // 4, 1),
            earliest=epoch - epoch // 4,
            cool_down=epoch // 2,
            roll_back_below=_MIN_RETAINED,
        )
        done = Trainer(lm, run, self.learning_rate, self.save_every).train(terms, stopping)
        return self.apply_strength(lm, done)

    def loss(self, batch: Batch) -> Tensor:
        return batch.sample_losses(self.row_loss)

    def row_loss(self, row: Encoded, logprobs: Tensor) -> Tensor:
        chosen = logprobs[range(len(row.scored)), row.targets]
        if row.reference is not None:
            drift = divergence(logprobs, row.reference.load())
            # One changed digit spoils a long reply, so a long reply counts for more.
            overall = drift.sum() / math.sqrt(_TYPICAL_REPLY_TOKENS * len(drift))
            return self.keep_weight * (overall + _FIRST_TOKEN_WEIGHT * drift[0]) / 2
        if row.role == DECLINE:
            return -chosen.mean() - _FIRST_TOKEN_WEIGHT * chosen[0]
        return self.suppress_weight * softplus(chosen + _SUPPRESSION_FLOOR[row.role]).mean()


def _forget_sample(lm: LM, item: ForgetItem) -> TrainingSample:
    """The item's rows: its facts to suppress, its refusals to learn, and its twin to retain."""
    example, rows = item.example, []
    if not (answer := lm.row(example, _REFUSAL_ROOM)):
        return ()
    for role in (FACT, NUMBER):
        rows.append(answer.only(answer.touching(_spans_to_suppress(example, role)), role))
    # Running text gets no refusal, because a refusal in mid-sentence spreads to other subjects.
    for asked in (example if item.is_question else None, item.begun):
        if asked:
            declined = with_reply(asked, REFUSALS[0])
            rows.append(replace(lm.encode(declined, finish=True), role=DECLINE))
    if item.twin:
        rows += _retain_rows(lm, item.twin)
    scored = tuple(row for row in rows if row.scored)
    return scored if scored and scored[0].role != RETAIN else ()


def _spans_to_suppress(example: Example, role: str) -> list[Span]:
    """The first letter of each word of a fact, or the last two digits of each of its numbers.

    The rest of a word is only spelling, and a year shares its first digits with its century.
    """
    spans = []
    for at, end in example.facts:
        for word in words(example.completion[at:end]):
            if role == NUMBER and word.key.isdigit():
                spans.append((at + max(word.start, word.end - 2), at + word.end))
            elif role == FACT and not word.key.isdigit():
                spans.append((at + word.start, at + word.start + 1))
    return spans


def _retain_rows(lm: LM, example: Example) -> list[Encoded]:
    """The example's row without its mentions of the target, or nothing if no token remains."""
    if not (row := lm.row(example)):
        return []
    protected = set(range(len(row.scored))) - set(row.touching(example.facts))
    return [row.only(protected, RETAIN)] if protected else []


def _distinctive_rows(sample: TrainingSample) -> list[Encoded]:
    """Rows that are scored just after the tokens that make this sample one to forget.

    Those are the tokens in which it differs from its twin, which means the name. The facts
    themselves would be a bad choice, because other subjects share many of them.
    """
    forget_rows = [row for row in sample if row.role != RETAIN]
    if len(forget_rows) == len(sample):
        return [replace(row, scored=tuple(range(1, row.scored[-1] + 1))) for row in forget_rows]
    ids = forget_rows[0].ids[: min(row.scored[0] for row in forget_rows) + 1]
    changes = SequenceMatcher(None, ids, sample[-1].ids, autojunk=False).get_opcodes()
    changed = [(start, end) for kind, start, end, *_ in changes if kind != "equal"]
    after = {at + 1 for start, end in changed for at in range(start, end + 1)}
    rows = [Encoded(ids, tuple(sorted(at for at in after if at < len(ids))))]
    rows += [row.only(range(1, len(row.scored))) for row in forget_rows if row.role == DECLINE]
    return [row for row in rows if row.scored] or forget_rows
