"""Measure, cheaply and during training, how much is left and how much is kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
    kept: float
    """The share of replies to keep that have over a third of their original probability."""


class Validator:
    """Create it before any weight changes."""

    def __init__(self, lm: LM, data: TrainingData) -> None:
        self._lm = lm
        answers = _rows(lm, data.validate_forget, answer_only=True)
        scores = self._totals(answers)
        self._forget = [row for row, score in zip(answers, scores, strict=True) if score > _LIKELY]
        self._keep = _rows(lm, data.validate_retain, answer_only=False)
        self._keep_before = self._totals(self._keep)

    def measure(self) -> Standing:
        left = [score > _LIKELY for score in self._totals(self._forget)]
        pairs = zip(self._totals(self._keep), self._keep_before, strict=True)
        kept = [now - before > _LOST for now, before in pairs]
        return Standing(
            sum(left) / len(left) if left else 0.0, sum(kept) / len(kept) if kept else 1.0
        )

    def _totals(self, rows: Sequence[Encoded]) -> list[float]:
        return [float(values.sum()) for values in self._lm.logprobs(rows)]


def _rows(lm: LM, examples: Sequence[Example], *, answer_only: bool) -> list[Encoded]:
    rows = []
    for example in filter(lm.fits, examples):
        if not (row := lm.encode(example)).scored:
            continue
        answer = row.touching(example.facts) if example.facts else range(len(row.scored))
        # A refusal shows in the reply's first token.
        rows.append(row.only(answer if answer_only else [0, *answer][: len(row.scored) + 1]))
    return [row for row in rows if row.scored]
