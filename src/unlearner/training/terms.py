"""The terms of a loss: their samples, and the batch that each loss function gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random

import torch
from torch import Tensor

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.models import LM, Encoded, token_logprobs

TrainingSample = tuple[Encoded, ...]
"""Rows that are always trained together, such as an answer and the refusal that replaces it."""
FORGET, RETAIN = "forget", "keep"
"""The usual terms' names. They seed the shuffles and stand in reports, so they cannot change."""


class Batch:
    """The input of a loss. Each tensor has one entry for each scored token, row after row.

    A row is one encoded text, and its scored tokens are those of its completion. There is no
    padding.
    """

    def __init__(self, lm: LM, samples: Sequence[TrainingSample]) -> None:
        self.lm, self.samples = lm, samples
        self.rows = [row for sample in samples for row in sample]
        self._lengths = [len(row.scored) for row in self.rows]

    @cached_property
    def logits(self) -> Tensor:
        """The logits that predict each scored token, with shape (tokens, vocabulary)."""
        return self.lm.logits(self.rows)

    @cached_property
    def targets(self) -> Tensor:
        """The id of each scored token."""
        return torch.tensor([t for row in self.rows for t in row.targets], device=self.lm.device)

    @cached_property
    def logprobs(self) -> Tensor:
        """The log-probability of each scored token."""
        return token_logprobs(self.logits, self.targets)

    @cached_property
    def reference(self) -> Tensor:
        """What the method's `reference` returned for these tokens before training."""
        cached = [row.reference.load() for row in self.rows if row.reference is not None]
        return torch.cat(cached).to(self.lm.device)

    def sum(self, values: Tensor) -> Tensor:
        """Add up the values of each row.

        Args:
            values: One value for each scored token, such as `logprobs`.
        """
        return torch.stack([part.sum() for part in values.split(self._lengths)])

    def mean(self, values: Tensor) -> Tensor:
        """Average the values of each row.

        Args:
            values: One value for each scored token, such as `logprobs`.
        """
        return self.sum(values) / values.new_tensor(self._lengths)

    def sample_losses(self, row_loss: Callable[[Encoded, Tensor], Tensor]) -> Tensor:
        """Sum `row_loss` over each sample's rows. It gets a row and its log-probabilities."""
        logprobs = self.logits.log_softmax(-1).split(self._lengths)
        losses = torch.stack(list(map(row_loss, self.rows, logprobs)))
        return torch.stack([part.sum() for part in losses.split(list(map(len, self.samples)))])


Loss = Callable[[Batch], Tensor]
"""One value for each sample. Averaging is left to the trainer."""


@dataclass(frozen=True)
class Term:
    """One part of the total loss. In a step, it is replaced by a copy with that step's samples."""

    name: str
    samples: Sequence[TrainingSample]
    loss: Loss
    batch_size: int
    weight: float = 1.0
    reweigh: Callable[[int, float, float], float] | None = None
    """From the step, the weight and the mean loss, the weight for the next step."""
    fixed_batches: Sequence[Sequence[int]] = ()
    """For each step, the indices of its samples. Left out, each epoch shuffles them."""

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.samples) // self.batch_size)

    def batch(self, step: int, seed: int) -> list[TrainingSample]:
        """Depends only on the step and the seed, so a resumed run meets the same batches."""
        if self.fixed_batches:
            return [self.samples[at] for at in self.fixed_batches[step]]
        epoch, place = divmod(step, self.steps_per_epoch)
        order = _shuffled(len(self.samples), f"{seed} {self.name} {epoch}")
        # Even shares: a last batch of one sample would count as much as a full one.
        start, end = (len(order) * at // self.steps_per_epoch for at in (place, place + 1))
        return [self.samples[index] for index in order[start:end]]


@lru_cache(maxsize=8)
def _shuffled(count: int, seed: str) -> list[int]:
    return Random(seed).sample(range(count), count)


def plain_samples(lm: LM, examples: Sequence[Example]) -> list[TrainingSample]:
    """One sample of one row for each example. Examples that do not fit the model are dropped."""
    rows = (lm.row(example, 0) for example in examples)
    return [(row,) for row in rows if row and row.scored]


def require_samples(samples: Sequence[TrainingSample], lm: LM) -> None:
    if not samples:
        raise InputError(
            f"Nothing to forget fits in the {lm.context_length} tokens that the model reads, "
            "or every text is a single token."
        )


def reference_of(row: Encoded) -> Tensor:
    """What was cached for this row before training."""
    assert row.reference
    return row.reference.load()


def likelihood_loss(batch: Batch) -> Tensor:
    """The mean negative log-likelihood of each row."""
    return -batch.mean(batch.logprobs)
