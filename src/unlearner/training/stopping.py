"""Validate cheaply during training, and decide when to slow down, roll back and stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any

from torch import Tensor

from unlearner.core.wording import counted
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.models import LM, Encoded
from unlearner.models.adapters import assign, copied
from unlearner.models.options import option_scores

_KNOWN_LOGPROB = math.log(0.15)
"""An answer at least this likely counts as known."""
_LOST_LOG_RATIO = math.log(1 / 3)
"""A retain reply counts as lost once its probability has fallen by this factor."""
_RANKED_QUESTIONS = 32
"""The size of the sample of multiple-choice questions that each validation ranks."""
_ENOUGH_FORGOTTEN = 0.1
"""Training stops at this share of the known answers, which is also the audit's margin."""
_WARM_UP_STEPS = 3
"""The learning rate rises over these steps, because Adam's first estimates are noisy."""
_PROTECTION_GROWTH = 2
"""A rollback multiplies the retain term's weight by this, so that the damage does not recur."""
_RATE_DECAY = 0.7
"""A rollback multiplies the learning rate by this, for the same reason."""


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


@dataclass
class EarlyStopping:
    """Training ends with a cool-down, in which the learning rate falls to nothing.

    Without `measure` it runs to `last_step` and never rolls back.
    """

    last_step: int
    measure: Callable[[], ValidationScores] | None = None
    every: int = 10
    earliest: int = 0
    """No cool-down starts before this step, so that every sample is met."""
    cool_down: int = 0
    roll_back_below: float = 0.0
    """Below this share of the retain probes, it rolls back."""
    stop_below: float = 0.0
    """Below this share of the retain probes, it stops."""
    retain_factor: float = 1.0
    """Multiplies the weight of the retain term."""
    lr_factor: float = 1.0
    """Multiplies the learning rate."""
    rollbacks: int = 0
    reason: str = "It ran for all its epochs."
    safe: dict[str, Tensor] = field(default_factory=dict)
    """The weights at the last review that the retain set passed."""

    def remember(self, weights: dict[str, Tensor]) -> None:
        if self.measure and self.roll_back_below:
            self.safe = copied(weights)

    def snapshot(self) -> dict[str, Any]:
        """The numbers and text that change during a run."""
        return {key: value for key, value in vars(self).items() if key not in ("measure", "safe")}

    def lr_multiplier(self, step: int) -> float:
        cooling = (self.last_step - step) / (self.cool_down + 1) if self.cool_down else 1.0
        return self.lr_factor * min(1.0, (step + 1) / _WARM_UP_STEPS, cooling)

    def review(self, step: int, weights: dict[str, Tensor]) -> bool:
        """Call it after every step. True if it put earlier weights back."""
        is_last = step == self.last_step
        is_cooling = step > self.last_step - self.cool_down
        is_due = step >= self.earliest and (step - self.earliest) % self.every == 0
        if not self.measure or not (is_last or (is_due and not is_cooling)):
            return False
        scores = self.measure()
        if scores.retained < self.roll_back_below:
            assign(weights, self.safe)
            self.rollbacks += 1
            self.retain_factor *= _PROTECTION_GROWTH
            self.lr_factor *= _RATE_DECAY
            if is_last:
                self.reason = "The keep set suffered, so the last safe weights were restored."
            return True
        self.remember(weights)
        if (scores.left <= _ENOUGH_FORGOTTEN or scores.retained < self.stop_below) and not is_last:
            self.last_step = min(step + self.cool_down, self.last_step)
        if step == self.last_step:
            self.reason = (
                f"It ended with {scores.left:.0%} of its validation answers still likely and "
                f"{scores.retained:.0%} of those to keep intact, "
                f"after {counted(self.rollbacks, 'rollback')}."
            )
        return False
