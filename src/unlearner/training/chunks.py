"""Train on one chunk of the forget set after another."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term, TrainingSample


@dataclass(frozen=True)
class Schedule:
    """For each step, the places of its lessons."""

    forget: list[range]
    keep: list[list[int]]
    starts: list[int]
    """The first step of each chunk."""


def in_chunks(
    forget: int, keep: int, *, chunk: int, batch_size: int, ratio: int, epochs: int
) -> Schedule:
    """Each forget lesson has its own `ratio` keep lessons, from a cursor that wraps around."""
    plan = Schedule([], [], [])
    for first in range(0, forget, chunk):
        plan.starts.append(len(plan.forget))
        end = min(first + chunk, forget)
        for start in list(range(first, end, batch_size)) * epochs:
            going = range(start, min(start + batch_size, end))
            plan.forget.append(going)
            cursor = range(ratio * going.start, ratio * going.stop)
            plan.keep.append([at % keep for at in cursor] if keep else [])
    return plan


@dataclass(frozen=True)
class ScheduledTerm(Term):
    places: Sequence[Sequence[int]] = ()
    starts: Sequence[int] = ()

    def batch(self, step: int, seed: int) -> list[TrainingSample]:
        return [self.samples[at] for at in self.places[step]]


@dataclass
class Restarting(EarlyStopping):
    """With each chunk the optimiser starts afresh, and its rate falls from full to nothing."""

    starts: list[int] = field(default_factory=list)

    def pace(self, step: int) -> float:
        start = max(at for at in self.starts if at <= step)
        end = min((at for at in self.starts if at > step), default=self.last_step)
        return (end - step) / (end - start)

    def review(self, step: int, weights: dict[str, Tensor]) -> bool:
        return super().review(step, weights) or step in self.starts
