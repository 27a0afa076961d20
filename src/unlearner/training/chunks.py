"""Train on one chunk of the forget set after another."""

from dataclasses import dataclass

from torch import Tensor

from unlearner.training.stopping import EarlyStopping


def in_chunks(count: int, chunk: int, batch_size: int, epochs: int) -> list[range]:
    """For each step, the places of its forget samples."""
    chunks = (range(count)[first : first + chunk] for first in range(0, count, chunk))
    return [
        places[at : at + batch_size]
        for places in chunks
        for at in list(range(0, len(places), batch_size)) * epochs
    ]


def alongside(forget: list[range], count: int, ratio: int) -> list[list[int]]:
    """Each forget sample has its own `ratio` retain samples, from a cursor that wraps around."""
    cursors = (range(ratio * places.start, ratio * places.stop) for places in forget)
    return [[at % count for at in cursor] for cursor in cursors] if count else []


@dataclass
class Restarting(EarlyStopping):
    """With each chunk the optimiser starts afresh, and its rate falls from full to nothing."""

    chunk_steps: int = 1

    def pace(self, step: int) -> float:
        start = step - step % self.chunk_steps
        end = min(start + self.chunk_steps, self.last_step)
        return (end - step) / (end - start)

    def review(self, step: int, weights: dict[str, Tensor]) -> bool:
        return super().review(step, weights) or step % self.chunk_steps == 0
