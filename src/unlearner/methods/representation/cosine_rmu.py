"""RMU by angles."""

from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import cosine_similarity

from unlearner.methods.representation.rmu import RMU, direction
from unlearner.training.batch import Batch


class CosineRMU(RMU):
    """Turn one block's output towards a random direction, with a keep weight that is learned."""

    name: ClassVar[str] = "cosine-rmu"
    paper: ClassVar[str] = "in the style of arXiv 2605.26454"

    epochs: PositiveInt = 2
    scale: Literal[1] = 1
    """An angle does not depend on the vector's length."""
    learn_weight: bool = True

    def forget_loss(self, batch: Batch) -> Tensor:
        states = self.states(batch)
        target = direction(states.shape[-1]).to(states)
        return batch.mean(1 - cosine_similarity(states, target, dim=-1))

    def distance(self, batch: Batch) -> Tensor:
        return batch.mean(1 - cosine_similarity(self.states(batch), batch.reference, dim=-1))
