"""Representation misdirection for unlearning, and its variants."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cosine_similarity

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.methods import Batch, Objective
from unlearner.methods.base import RunConditions
from unlearner.models import LM
from unlearner.models.architecture import text_config
from unlearner.models.budget import MemoryNeeds
from unlearner.training.terms import Term
from unlearner.training.trainer import Run

_USUAL_DEPTH = 0.25
"""The paper steers block 7 of 32, which is about this share of the depth."""


class RMU(Objective):
    """Steer one block's output on the forget text towards a fixed random vector."""

    name = "rmu"
    paper = "arXiv 2403.03218"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-3, "full": 2e-3}

    layer: NonNegativeInt | None = None
    """The block to steer, from 0. It and the two before it are trained. Default: 25% deep."""
    scale: PositiveFloat = 100.0
    """The vector's length. It must exceed that of the block's output, which varies by model."""
    retain: Literal["none", "nll", "kl", "activations"] = "activations"  # type: ignore[assignment]
    """As for other methods, or `activations`: the squared distance from the original's output."""
    matrices: ClassVar[str] = "down"  # type: ignore[assignment, misc]
    last_blocks: ClassVar[None] = None  # type: ignore[misc]

    def check(self, use: RunConditions) -> None:
        super().check(use)
        blocks = text_config(use.original.outline).num_hidden_layers
        if self.layer is not None and self.layer >= blocks:
            raise InputError(
                f"layer is {self.layer}, but the model's blocks are 0 to {blocks - 1}."
            )

    def needs(self, outline: Any) -> MemoryNeeds:
        return MemoryNeeds(outline, is_frozen=self.tune == "lora")

    def states(self, batch: Batch) -> Tensor:
        """The output of the steered block, for each scored token."""
        return batch.lm.hidden_states(batch.rows, self.trained_blocks(batch.lm)[-1])[0]

    def target_length(self, batch: Batch) -> Tensor | float:
        return self.scale

    def forget_loss(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        target = self.target_length(batch) * random_direction(states.shape[-1]).to(states)
        return batch.mean((states - target).square().mean(-1))

    def retain_term(self, lm: LM, retain: Sequence[Example], run: Run) -> Term:
        if self.retain != "activations":
            return super().retain_term(lm, retain, run)
        return self.reference_term(lm, retain, run, self.states, self.retain_loss)

    def frozen_depth(self, lm: LM) -> int:
        return self.trained_blocks(lm)[0]

    def trained_blocks(self, lm: LM) -> Sequence[int]:
        layer = int(_USUAL_DEPTH * lm.depth) if self.layer is None else self.layer
        return range(max(layer - 2, 0), layer + 1)

    def fully_trained(self, lm: LM) -> Sequence[Any]:
        return [getattr(matrix, "weight", matrix) for matrix in self.adapted_matrices(lm).values()]

    def retain_loss(self, batch: Batch) -> Tensor:
        return batch.mean((self.states(batch) - batch.reference).square().mean(-1))


class AdaptiveRMU(RMU):
    """RMU with the vector's length set by the block's original output, so it suits any model."""

    name = "adaptive-rmu"
    paper = "arXiv 2408.06223"

    scale: PositiveFloat = 2.0
    """The vector's length, as a multiple of the original output's."""
    retain_weight: PositiveFloat = 10.0

    def reference(self, batch: Batch) -> Tensor:
        return self.states(batch).norm(dim=-1, keepdim=True)

    def target_length(self, batch: Batch) -> Tensor:
        return self.scale * batch.reference


class CosineRMU(RMU):
    """Turn one block's output towards a random direction, with a retain weight that is learned."""

    name = "cosine-rmu"
    paper = "in the style of arXiv 2605.26454"

    epochs: PositiveInt = 2
    scale: ClassVar[float] = 1.0  # type: ignore[misc]
    learn_weight: bool = True

    def forget_loss(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        target = random_direction(states.shape[-1]).to(states)
        return batch.mean(1 - cosine_similarity(states, target, dim=-1))

    def retain_loss(self, batch: Batch) -> Tensor:
        return batch.mean(1 - cosine_similarity(self.states(batch), batch.reference, dim=-1))


def random_direction(width: int) -> Tensor:
    """The same unit vector in every run. Its entries are uniform, as in the authors' code."""
    vector = torch.rand(width, generator=torch.Generator().manual_seed(0))
    return vector / vector.norm()
