"""Representation misdirection for unlearning."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.methods.base import Use
from unlearner.methods.objective import Objective
from unlearner.models import LM
from unlearner.models.budget import Needs
from unlearner.models.layers import depth, down_projections, hidden_states
from unlearner.training.batch import Batch
from unlearner.training.terms import Term
from unlearner.training.trainer import Run


class RMU(Objective):
    """Steer one block's output on the forget text towards a fixed random vector."""

    name: ClassVar[str] = "rmu"
    paper: ClassVar[str] = "arXiv 2403.03218"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-3, "full": 2e-3}

    layer: NonNegativeInt | None = None
    """The block to steer, from 0; it and the two before it train. Left out: a quarter deep."""
    scale: PositiveFloat = 100.0
    """The vector's length. It must exceed the block's usual output, which varies by model."""
    retain: Literal["none", "nll", "kl", "activations"] = "activations"  # type: ignore[assignment]
    """As for other methods, or the squared distance from the block's original output."""
    matrices: Literal["down"] = "down"  # type: ignore[assignment]
    """Always the MLPs' down projections."""
    last_blocks: None = None
    """It does not apply: `layer` says which blocks train."""

    def check(self, use: Use) -> None:
        super().check(use)
        blocks = use.original.depth
        if self.layer is not None and self.layer >= blocks:
            raise InputError(
                f"layer is {self.layer}, but the model's blocks are 0 to {blocks - 1}."
            )

    def needs(self, outline: Any) -> Needs:
        return Needs(outline)

    def states(self, batch: Batch) -> Tensor:
        return hidden_states(batch.lm, batch.rows, self._layer(batch.lm))

    def length(self, batch: Batch) -> Tensor | float:
        return self.scale

    def forget_loss(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        target = self.length(batch) * direction(states.shape[-1]).to(states)
        return batch.mean((states - target).square().mean(-1))

    def retain_term(self, lm: LM, keep: Sequence[Example], run: Run) -> Term:
        if self.retain != "activations":
            return super().retain_term(lm, keep, run)
        return self.held_term(lm, keep, run, self.states, self.distance)

    def frozen_depth(self, lm: LM) -> int:
        return max(self._layer(lm) - 2, 0)

    def adapted(self, lm: LM) -> dict[str, Any]:
        return down_projections(lm, range(self.frozen_depth(lm), self._layer(lm) + 1))

    def unfreeze(self, lm: LM, seed: int) -> None:
        if self.tune == "lora":
            super().unfreeze(lm, seed)
        else:
            for matrix in self.adapted(lm).values():
                matrix.weight.requires_grad_(True)

    def distance(self, batch: Batch) -> Tensor:
        return batch.mean((self.states(batch) - batch.reference).square().mean(-1))

    def _layer(self, lm: LM) -> int:
        return depth(lm) // 4 if self.layer is None else self.layer


def direction(width: int) -> Tensor:
    """Entries are uniform on [0, 1), as in the authors' code, and the same in every run."""
    vector = torch.rand(width, generator=torch.Generator().manual_seed(0))
    return vector / vector.norm()
