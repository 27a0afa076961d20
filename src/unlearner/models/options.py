"""Score the options of a multiple-choice question by their text."""

import math
from collections.abc import Sequence
from dataclasses import replace

from unlearner.data.example import Example
from unlearner.models.encoding import Encoded
from unlearner.models.lm import LM
from unlearner.models.protocols import Scorer


def option_row(lm: LM, asked: Example, option: str) -> Encoded | None:
    row = lm.row(_answered(asked, option))
    return row if row and row.scored else None


def option_scores(
    model: Scorer, questions: Sequence[Example], *, summed: bool = False
) -> list[list[float]]:
    """For each question, the mean token log-probability of its answer and of each wrong option."""
    answered = [[_answered(q, option) for option in (q.completion, *q.wrong)] for q in questions]
    fitting = [example for options in answered for example in options if model.fits(example)]
    scores = {
        example: float(logprobs.sum() if summed else logprobs.mean())
        for example, logprobs in zip(fitting, model.score(fitting), strict=True)
        if len(logprobs)
    }
    return [[scores.get(example, -math.inf) for example in options] for options in answered]


def _answered(asked: Example, option: str) -> Example:
    is_joined = not asked.prefill or asked.prefill.endswith(('"', "“", "("))
    return replace(asked, completion=option if is_joined else f" {option}")
