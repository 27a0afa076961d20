"""RMU whose vector follows the size of the model's own activations."""

from typing import ClassVar

from pydantic import PositiveFloat
from torch import Tensor

from unlearner.methods.representation.rmu import RMU
from unlearner.training.batch import Batch


class AdaptiveRMU(RMU):
    """RMU with the vector's length set by the block's original output, so it suits any model."""

    name: ClassVar[str] = "adaptive-rmu"
    paper: ClassVar[str] = "arXiv 2408.06223"

    scale: PositiveFloat = 2.0
    """The vector's length, as a multiple of the original output's."""
    retain_weight: PositiveFloat = 10.0

    def reference(self, batch: Batch) -> Tensor:
        return self.states(batch).norm(dim=-1, keepdim=True)

    def length(self, batch: Batch) -> Tensor:
        return self.scale * batch.reference
