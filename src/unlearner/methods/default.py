"""Decline when asked, suppress the facts and the name, and hold everything else still."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.data.case import Aim, Item, TrainingData
from unlearner.data.example import Example
from unlearner.data.text import words
from unlearner.methods.base import Trained
from unlearner.model import LM, Row
from unlearner.training.loop import Outcome, Run, train
from unlearner.training.reference import distribution, divergence, with_references
from unlearner.training.shield import Shield
from unlearner.training.supervisor import Supervisor
from unlearner.training.terms import Lesson, Term
from unlearner.training.validation import Validator

_DECLINE, _FACT, _NAME, _KEEP = "decline", "fact", "name", "keep"
_INSTEAD = {
    Aim.ASKED: "I don't know.",
    Aim.IMPLIED: "I don't know.",
    Aim.PERSON: "someone I don't know",
    Aim.THING: "something I don't know",
}
_FLOOR = {_FACT: 5.0, _NAME: 7.0}
"""Suppression eases off once a token's log-probability is below minus this."""
_FIRST_TOKEN_WEIGHT = 0.5
_LEAST_KEPT = 0.7


class Default(Trained):
    """Decline when asked, suppress the facts and the name, and hold everything else still."""

    name: ClassVar[str] = "default"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 1.5e-3, "full": 5e-5}

    epochs: PositiveInt = 2
    batch_size: PositiveInt = 6
    early_stop: bool = True
    """Stop once the validation probes are forgotten, and roll back if the keep set suffers."""
    keep_weight: PositiveFloat = 8.0
    """How strongly neighbours, twins and everyday text are held to the original."""
    suppress_weight: PositiveFloat = 0.75
    """How strongly facts and the name are pushed down."""
    shield: NonNegativeInt = 48
    """How many of the directions common to all text the adapter may not read."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        items = data.forget + data.extra_forget
        forget = [lesson for item in items if (lesson := _forget_lesson(lm, item))]
        examples = self.reachable(data.keep + data.extra_keep, len(forget), run.seed)
        keep = [(row,) for example in examples for row in _held(lm, example)]
        validator = Validator(lm, data) if self.early_stop else None
        shield = Shield(lm, self.shield, run.seed)
        tick = run.progress.stage("Noting what must not change")
        with shield.watching() if self.shield and self.tune == "lora" else nullcontext():
            lessons = with_references(
                lm,
                forget + keep,
                lambda b: distribution(b.logits),
                tick,
                lambda row: row.role == _KEEP,
            )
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
        shield.enforce()
        return train(
            lm,
            terms,
            supervisor,
            run,
            lr=self.learning_rate,
            save_every=self.save_every,
            after_step=shield.enforce,
        )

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


def _forget_lesson(lm: LM, item: Item) -> Lesson:
    example, rows = item.example, []
    if not lm.fits(example, 16):
        return ()
    is_name = item.aim in (Aim.PERSON, Aim.THING)
    answer = lm.encode(example)
    rows.append(answer.only(_word_openers(answer, example), _NAME if is_name else _FACT))
    rows.append(replace(lm.encode(_declined(item), finish=not is_name), role=_DECLINE))
    if item.twin:
        rows += _held(lm, item.twin)
    return tuple(row for row in rows if row.scored)


def _declined(item: Item) -> Example:
    example, instead = item.example, _INSTEAD[item.aim]
    if item.aim is Aim.IMPLIED:
        # Suppressing a word alone lets the text reach the fact a word later, so it breaks off.
        lead = example.completion[: example.facts[0][0] if example.facts else 0].rstrip()
        example = replace(example, prefill=example.prefill + lead)
    text = f" {instead}" if example.prefill else instead[0].upper() + instead[1:]
    return replace(example, completion=text)


def _word_openers(row: Row, example: Example) -> list[int]:
    """The tokens to suppress: the first of each word of a fact, and a number's later digits.

    The rest of a word is spelling, and a year's first digits are shared by its whole century.
    """
    spans = []
    for start, end in example.facts:
        for word in words(example.completion[start:end]):
            at = start + (max(word.start, word.end - 2) if word.key.isdigit() else word.start)
            spans.append((at, start + word.end if word.key.isdigit() else at + 1))
    return row.touching(spans)


def _held(lm: LM, example: Example) -> list[Row]:
    if not lm.fits(example):
        return []
    row = lm.encode(example)
    held = set(range(len(row.scored))) - set(row.touching(example.facts))
    return [row.only(held, _KEEP)] if held else []
