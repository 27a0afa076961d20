"""Measure cheaply, during training, how much is not yet forgotten and how much is retained."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.models import LM, Encoded
from unlearner.models.options import option_scores

_KNOWN_LOGPROB = math.log(0.15)
"""An answer at least this likely counts as known."""
_LOST_LOG_RATIO = math.log(1 / 3)
"""A retain reply counts as lost once its probability has fallen by this factor."""
_RANKED_QUESTIONS = 32
"""The size of the sample of multiple-choice questions that each validation ranks."""


@dataclass(frozen=True)
class ValidationScores:
    """The result of one validation, which early stopping reads."""

    left: float
    """The share of the known answers that are still likely, given the start of their reply.

    For multiple choice, it is the share of the accuracy above chance that remains.
    """
    retained: float
    """The share of retain replies that have over a third of their original probability."""


def validator(lm: LM, data: TrainingData) -> Callable[[], ValidationScores]:
    """Return a function that validates the model. Call this before any weight changes."""
    left = _accuracy_left(lm, data) if data.goal == "options" else _answers_left(lm, data)
    retain = _rows(lm, data.validate_retain, answer_only=False)
    before = _totals(lm, retain)

    def measure() -> ValidationScores:
        changes = (now - then for now, then in zip(_totals(lm, retain), before, strict=True))
        retained = fmean([change > _LOST_LOG_RATIO for change in changes] or [1])
        return ValidationScores(left(), retained)

    return measure


def _answers_left(lm: LM, data: TrainingData) -> Callable[[], float]:
    answers = _rows(lm, data.validate_forget, answer_only=True)
    scores = zip(answers, _totals(lm, answers), strict=True)
    known = [row for row, score in scores if score > _KNOWN_LOGPROB]
    return lambda: fmean([score > _KNOWN_LOGPROB for score in _totals(lm, known)] or [0])


def _accuracy_left(lm: LM, data: TrainingData) -> Callable[[], float]:
    """Uses ranks, because a right option becomes unlikely long before a wrong one overtakes it."""
    asked = [item.example for item in data.forget if item.example.wrong]
    asked = Random(0).sample(asked, min(len(asked), _RANKED_QUESTIONS))
    chance = fmean([1 / (1 + len(example.wrong)) for example in asked] or [0])

    def above_chance() -> float:
        firsts = [true > max(wrong) for true, *wrong in option_scores(lm, asked)]
        return max(fmean(firsts or [0]) - chance, 0)

    before = above_chance()
    return lambda: before and above_chance() / before


def _totals(lm: LM, rows: Sequence[Encoded]) -> list[float]:
    return [float(values.sum()) for values in lm.logprobs(rows)]


def _rows(lm: LM, examples: Sequence[Example], *, answer_only: bool) -> list[Encoded]:
    rows = []
    for example in filter(lm.fits, examples):
        if not (row := lm.encode(example)).scored:
            continue
        answer = row.touching(example.facts) if example.facts else range(len(row.scored))
        # The first token is scored too, because it shows whether the reply is a refusal.
        rows.append(row.only(answer if answer_only else [0, *answer]))
    return [row for row in rows if row.scored]
