"""Decline when asked, suppress the facts and the name, and hold everything else still."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from random import Random
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.data.case import Aim, Item, TrainingData
from unlearner.data.example import Example
from unlearner.data.text import Span, words
from unlearner.methods.base import Trained
from unlearner.model import LM, Row
from unlearner.training.loop import Outcome, Run, train
from unlearner.training.reference import distribution, divergence, with_references
from unlearner.training.focus import Focus
from unlearner.training.supervisor import Supervisor
from unlearner.training.terms import Lesson, Term
from unlearner.training.validation import Validator

_DECLINE, _FACT, _NUMBER, _NAME, _KEEP = "decline", "fact", "number", "name", "keep"
# Running text gets no refusal: one taught in mid-sentence spreads to the neighbours.
_INSTEAD = {
    Aim.ASKED: "I don't know.",
    Aim.PERSON: "someone I don't know",
    Aim.THING: "something I don't know",
}
_FLOOR = {_FACT: 4.0, _NUMBER: 1.5, _NAME: 7.0}
"""Suppression eases off once a token's log-probability is below minus this. A digit is one of
ten, and pushing it below chance would shift the neighbours' dates."""
_FIRST_TOKEN_WEIGHT = 0.5
_LEAST_KEPT = 0.7
_FOCUS_LESSONS = 128


class Default(Trained):
    """Decline when asked, suppress the facts and the name, and hold everything else still."""

    name: ClassVar[str] = "default"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 7e-4, "full": 5e-5}

    epochs: PositiveInt = 2
    batch_size: PositiveInt = 6
    early_stop: bool = True
    """Stop once the validation probes are forgotten, and roll back if the keep set suffers."""
    keep_weight: PositiveFloat = 12.0
    """How strongly neighbours, twins and everyday text are held to the original."""
    suppress_weight: PositiveFloat = 0.5
    """How strongly facts and the name are pushed down."""
    rank: Annotated[int, Field(ge=1, le=1024)] = 32

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        items = data.forget + data.extra_forget
        forget = [lesson for item in items if (lesson := _forget_lesson(lm, item))]
        examples = self.reachable(data.keep + data.extra_keep, len(forget), run.seed)
        keep = [(row,) for example in examples for row in _held(lm, example)]
        validator = Validator(lm, data) if self.early_stop else None
        focus = Focus(lm, run.seed) if self.tune == "lora" else None
        tick = run.progress.stage("Noting what must not change")
        with focus.on_kept() if focus else nullcontext():
            lessons = with_references(
                lm, forget + keep, lambda b: distribution(b.logits), tick, lambda row: row.role == _KEEP
            )
        if focus:
            with focus.on_forgotten():
                _read(lm, Random(run.seed).sample(forget, min(len(forget), _FOCUS_LESSONS)))
        terms = [
            Term("forget", lessons[: len(forget)], self.loss, self.batch_size),
            Term("keep", lessons[len(forget) :], self.loss, self.batch_size, protects=True),
        ]
        epoch = terms[0].steps_per_epoch
        supervisor = Supervisor(
            last_step=self.epochs * epoch,
            measure=validator.measure if validator else None,
            every=max(epoch // 4, 1),
            earliest=epoch - epoch // 4,
            cool_down=epoch // 2,
            least_kept=_LEAST_KEPT,
        )
        self.unfreeze(lm, run.seed)
        if focus:
            focus.aim()
        return train(lm, terms, supervisor, run, lr=self.learning_rate, save_every=self.save_every)

    def loss(self, lm: LM, lessons: Sequence[Lesson]) -> Tensor:
        rows = [row for lesson in lessons for row in lesson]
        logprobs = lm.logits(rows).log_softmax(-1).split([len(row.scored) for row in rows])
        losses = torch.stack([self._row_loss(*pair) for pair in zip(rows, logprobs, strict=True)])
        return torch.stack([part.sum() for part in losses.split(list(map(len, lessons)))])

    def _row_loss(self, row: Row, logprobs: Tensor) -> Tensor:
        if row.reference is not None:
            drift = divergence(logprobs, row.reference)
            # Declining is decided at the first token, so that is where it would spread.
            return self.keep_weight * (drift.mean() + _FIRST_TOKEN_WEIGHT * drift[0]) / 2
        chosen = logprobs[range(len(row.scored)), row.targets]
        if row.role == _DECLINE:
            return -chosen.mean()
        return self.suppress_weight * softplus(chosen + _FLOOR[row.role]).mean()


@torch.no_grad()
def _read(lm: LM, lessons: Sequence[Lesson]) -> None:
    """Only as far as the first fact: a neighbour's text may well share the later ones."""
    groups = [
        [row.only([-1 if row.role == _DECLINE else 0]) for row in rows if row.role != _KEEP]
        for rows in lessons
    ]
    for some in lm.passes(groups):
        lm.logits([row for at in some for row in groups[at]])


def _forget_lesson(lm: LM, item: Item) -> Lesson:
    example, rows = item.example, []
    if not lm.fits(example, 16):
        return ()
    is_name = item.aim in (Aim.PERSON, Aim.THING)
    answer = lm.encode(example)
    for is_number in (False, True):
        role = _NAME if is_name else _NUMBER if is_number else _FACT
        rows.append(answer.only(answer.touching(_openings(example, numbers=is_number)), role))
    if item.aim in _INSTEAD:
        rows.append(replace(lm.encode(_declined(item), finish=not is_name), role=_DECLINE))
    if item.twin:
        rows += _held(lm, item.twin)
    return tuple(row for row in rows if row.scored)


def _declined(item: Item) -> Example:
    example, instead = item.example, _INSTEAD[item.aim]
    text = f" {instead}" if example.prefill else instead[0].upper() + instead[1:]
    return replace(example, completion=text)


def _openings(example: Example, *, numbers: bool) -> list[Span]:
    """What to suppress: the first letter of each word of a fact, or a number's last two digits.

    The rest of a word is spelling, and a year's first digits are shared by its whole century.
    """
    return [
        (at + max(word.start, word.end - 2), at + word.end) if numbers else (at + word.start, at + word.start + 1)
        for at, end in example.facts
        for word in words(example.completion[at:end])
        if word.key.isdigit() == numbers
    ]


def _held(lm: LM, example: Example) -> list[Row]:
    if not lm.fits(example):
        return []
    row = lm.encode(example)
    held = set(range(len(row.scored))) - set(row.touching(example.facts))
    return [row.only(held, _KEEP)] if held else []
