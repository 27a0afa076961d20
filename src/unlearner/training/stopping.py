"""Decide, from the validation probes, when to slow down, roll back and stop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from unlearner.core.wording import counted
from unlearner.models.adapters import assign, copied
from unlearner.training.validation import ValidationScores

_ENOUGH_FORGOTTEN = 0.1
_WARM_UP = 3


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
    least_retained: float = 0.0
    """Below this share of the retain probes, it rolls back."""
    stop_below: float = 0.0
    """Below this share of the retain probes, it stops."""
    protection: float = 1.0
    """Multiplies the weight of the terms that defend the retain set."""
    caution: float = 1.0
    """Multiplies the learning rate."""
    rollbacks: int = 0
    reason: str = "It ran for all its epochs."
    safe: dict[str, Tensor] = field(default_factory=dict)
    """The weights at the last review that the retain set passed."""

    def remember(self, weights: dict[str, Tensor]) -> None:
        if self.measure and self.least_retained:
            self.safe = copied(weights)

    def snapshot(self) -> dict[str, Any]:
        """The numbers and text that change during a run."""
        return {key: value for key, value in vars(self).items() if key not in ("measure", "safe")}

    def pace(self, step: int) -> float:
        cooling = (self.last_step - step) / (self.cool_down + 1) if self.cool_down else 1.0
        return self.caution * min(1.0, (step + 1) / _WARM_UP, cooling)

    def review(self, step: int, weights: dict[str, Tensor]) -> bool:
        """Call it after every step. True if it put earlier weights back."""
        is_last = step == self.last_step
        is_cooling = step > self.last_step - self.cool_down
        is_due = step >= self.earliest and (step - self.earliest) % self.every == 0
        if not self.measure or not (is_last or (is_due and not is_cooling)):
            return False
        standing = self.measure()
        if standing.retained < self.least_retained:
            assign(weights, self.safe)
            self.rollbacks += 1
            self.protection *= 2
            self.caution *= 0.7
            if is_last:
                self.reason = "The keep set suffered, so the last safe weights were restored."
            return True
        self.remember(weights)
        if (
            standing.left <= _ENOUGH_FORGOTTEN or standing.retained < self.stop_below
        ) and not is_last:
            self.last_step = min(step + self.cool_down, self.last_step)
        if step == self.last_step:
            self.reason = (
                f"It ended with {standing.left:.0%} of its validation answers still likely and "
                f"{standing.retained:.0%} of those to keep intact, "
                f"after {counted(self.rollbacks, 'rollback')}."
            )
        return False
