"""The parts of a loss, and which samples each contributes at each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from torch import Tensor

from unlearner.core.errors import InputError
from unlearner.models import LM
from unlearner.training.batch import Batch, TrainingSample

Loss = Callable[[Batch], Tensor]
"""One value for each sample. Averaging is left to the trainer."""

FORGET, RETAIN = "forget", "keep"
"""The usual terms' names. They seed the shuffles and stand in reports, so they cannot change."""


@dataclass(frozen=True)
class Term:
    name: str
    samples: Sequence[TrainingSample]
    loss: Loss
    batch_size: int
    weight: float = 1.0
    protects: bool = False
    """Whether it defends the retain set, and so gains weight after a rollback."""
    reweigh: Callable[[int, float, float], float] | None = None
    """From the step, the weight and the mean loss, the weight for the next step."""
    places: Sequence[Sequence[int]] = ()
    """For each step, which samples it takes. Left out, each epoch shuffles them."""

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.samples) // self.batch_size)

    def batch(self, step: int, seed: int) -> list[TrainingSample]:
        """Depends only on the step and the seed, so a resumed run meets the same batches."""
        if self.places:
            return [self.samples[at] for at in self.places[step]]
        epoch, place = divmod(step, self.steps_per_epoch)
        order = _shuffled(len(self.samples), f"{seed} {self.name} {epoch}")
        # Even shares: a last batch of one sample would count as much as a full one.
        start, end = (len(order) * at // self.steps_per_epoch for at in (place, place + 1))
        return [self.samples[index] for index in order[start:end]]


@lru_cache(maxsize=8)
def _shuffled(count: int, seed: str) -> list[int]:
    return Random(seed).sample(range(count), count)


def require_samples(samples: Sequence[TrainingSample], lm: LM) -> None:
    if not samples:
        raise InputError(
            f"Nothing to forget fits in the {lm.context_length} tokens that the model reads, "
            "or every text is a single token."
        )
