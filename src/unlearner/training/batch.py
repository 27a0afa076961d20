"""One forward pass over some samples, with the tensors that a loss needs."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from unlearner.models import LM, Encoded, token_logprobs

TrainingSample = tuple[Encoded, ...]
"""Rows that are always trained together, such as an answer and the refusal that replaces it."""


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
