"""Score the options of a multiple-choice question by their text."""

import math
from collections.abc import Sequence
from dataclasses import replace

from unlearner.data.example import Example
from unlearner.model.encoding import Row
from unlearner.model.lm import LM


def option_row(lm: LM, asked: Example, option: str) -> Row | None:
    is_joined = not asked.prefill or asked.prefill.endswith(('"', "“", "("))
    row = lm.row(replace(asked, completion=option if is_joined else f" {option}"))
    return row if row and row.scored else None


def option_scores(
    lm: LM, questions: Sequence[Example], *, summed: bool = False
) -> list[list[float]]:
    """For each, the mean token log-probability of its completion, and then of each wrong one."""
    rows = [[option_row(lm, q, option) for option in (q.completion, *q.wrong)] for q in questions]
    found = lm.logprobs([row for options in rows for row in options if row])
    scores = (float(values.sum() if summed else values.mean()) for values in found)
    return [[next(scores) if row else -math.inf for row in options] for options in rows]
