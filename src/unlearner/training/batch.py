"""One pass of the model over some samples, in the terms that losses are written in."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from unlearner.models import LM, Encoded, token_logprobs

TrainingSample = tuple[Encoded, ...]
"""Rows that are always trained together, such as an answer and the refusal that replaces it."""


class Batch:
    """Tensors have one entry for each scored token, row after row. No padding is among them."""

    def __init__(self, lm: LM, samples: Sequence[TrainingSample]) -> None:
        self.lm, self.samples = lm, samples
        self.rows = [row for sample in samples for row in sample]
        self._lengths = [len(row.scored) for row in self.rows]

    @cached_property
    def logits(self) -> Tensor:
        return self.lm.logits(self.rows)

    @cached_property
    def targets(self) -> Tensor:
        return torch.tensor([t for row in self.rows for t in row.targets], device=self.lm.device)

    @cached_property
    def logprobs(self) -> Tensor:
        """Of the true tokens."""
        return token_logprobs(self.logits, self.targets)

    @cached_property
    def reference(self) -> Tensor:
        """What the method's `reference` returned for these tokens before training."""
        cached = [row.reference.load() for row in self.rows if row.reference is not None]
        return torch.cat(cached).to(self.lm.device)

    def sum(self, values: Tensor) -> Tensor:
        """From one value a token to one value a row."""
        return torch.stack([part.sum() for part in values.split(self._lengths)])

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / values.new_tensor(self._lengths)
