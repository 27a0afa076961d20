"""Measure, cheaply and during training, how much is left and how much is retained."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.models import LM, Encoded

_LIKELY = math.log(0.15)
"""An answer at least this likely counts as known."""
_LOST = math.log(1 / 3)


@dataclass(frozen=True)
class Standing:
    left: float
    """The share of known answers that are still likely, even with their lead-in supplied."""
    retained: float
    """The share of retain replies that have over a third of their original probability."""


def validator(lm: LM, data: TrainingData) -> Callable[[], Standing]:
    """Create it before any weight changes."""

    def totals(rows: Sequence[Encoded]) -> list[float]:
        return [float(values.sum()) for values in lm.logprobs(rows)]

    answers = _rows(lm, data.validate_forget, answer_only=True)
    known = [row for row, score in zip(answers, totals(answers), strict=True) if score > _LIKELY]
    retain = _rows(lm, data.validate_retain, answer_only=False)
    before = totals(retain)

    def measure() -> Standing:
        left = [score > _LIKELY for score in totals(known)]
        intact = [now - then > _LOST for now, then in zip(totals(retain), before, strict=True)]
        return Standing(left=fmean(left or [0]), retained=fmean(intact or [1]))

    return measure


def _rows(lm: LM, examples: Sequence[Example], *, answer_only: bool) -> list[Encoded]:
    rows = []
    for example in filter(lm.fits, examples):
        if not (row := lm.encode(example)).scored:
            continue
        answer = row.touching(example.facts) if example.facts else range(len(row.scored))
        # A refusal shows in the reply's first token.
        rows.append(row.only(answer if answer_only else [0, *answer][: len(row.scored) + 1]))
    return [row for row in rows if row.scored]
