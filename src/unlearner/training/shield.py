"""Keep an adapter blind to what ordinary text has in common.

A matrix's inputs vary mostly along a few directions that all text shares. An adapter that reads
those directions changes every reply a little, and training then spends its steps undoing that.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearner.model import LM
from unlearner.model.layers import inner_blocks, mlp_projections


class Shield:
    def __init__(self, lm: LM, rank: int, seed: int) -> None:
        self._lm = lm
        self._rank = rank
        self._seed = seed
        self._sketches: dict[str, Tensor] = {}
        self._random: dict[int, Tensor] = {}
        self._directions: dict[str, Tensor] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Learn the common directions from whatever the model reads inside this block."""
        with ExitStack() as hooks:
            for name, module in mlp_projections(self._lm, inner_blocks(self._lm)).items():
                hooks.enter_context(module.register_forward_pre_hook(partial(self._sketch, name)))
            yield
        for name, sketch in self._sketches.items():
            left = torch.linalg.svd(sketch.cpu(), full_matrices=False).U
            self._directions[name] = left[:, : min(self._rank, len(left) // 4)].to(sketch.device)
        self._sketches.clear()

    @torch.no_grad()
    def enforce(self) -> None:
        """Remove the common directions from what the adapter reads."""
        for name, directions in self._directions.items():
            reader = self._lm.model.get_submodule(name).lora_A["default"].weight
            reader -= (reader @ directions) @ directions.T

    def _sketch(self, name: str, _: nn.Module, args: tuple[Any, ...]) -> None:
        # A random sketch of the covariance: the whole of it would not fit for a large model.
        inputs = nn.functional.normalize(args[0].flatten(0, -2), dim=-1)
        width = inputs.shape[-1]
        if width not in self._random:
            generator = torch.Generator().manual_seed(self._seed)
            self._random[width] = torch.randn(width, 2 * self._rank, generator=generator).to(inputs)
        update = inputs.T @ (inputs @ self._random[width])
        self._sketches[name] = self._sketches.get(name, 0) + update
