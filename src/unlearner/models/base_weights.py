"""The weights of the model that a fine-tuning started from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from unlearner.models.distributed import divided_like, whole
from unlearner.models.lm import LM
from unlearner.models.store import Store, Stored


@dataclass(frozen=True)
class BaseWeights:
    """They are kept on disk, so that only one model is ever in memory."""

    weights: dict[str, Stored]

    @classmethod
    def of(cls, base: LM, store: Store) -> Self:
        named = base.model.named_parameters()
        return cls({name: store.put(whole(weight.detach())) for name, weight in named})

    def change(self, name: str, matrix: Any) -> Tensor:
        """What the fine-tuning added to the linear layer of this name, viewed as output, input."""
        tuned = whole(matrix.weight.detach())
        change = tuned.float() - self.weights[f"{name}.weight"].load().to(tuned).float()
        return change.T if isinstance(matrix, Conv1D) else change

    @contextmanager
    def swapped_into(self, lm: LM) -> Iterator[None]:
        """Inside, `lm` is the base. Rows that the fine-tuning added for new tokens stay."""
        scratch = Store()
        named = {name: w for name, w in lm.model.named_parameters() if name in self.weights}
        tuned = {name: scratch.put(whole(weight.detach())) for name, weight in named.items()}
        try:
            for name, weight in named.items():
                values, base = tuned[name].load(), self.weights[name].load()
                shared = tuple(
                    slice(min(sizes)) for sizes in zip(values.shape, base.shape, strict=True)
                )
                values[shared] = base[shared].to(values.dtype)
                _assign(weight, values)
            yield
        finally:
            for name, weight in named.items():
                _assign(weight, tuned[name].load())


@torch.no_grad()
def _assign(weight: Tensor, values: Tensor) -> None:
    weight.copy_(divided_like(values, weight))
