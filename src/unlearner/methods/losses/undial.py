"""Self-distillation on adjusted logits."""

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import one_hot

from unlearner.methods.objective import Objective, Retain
from unlearner.training.batch import Batch
from unlearner.training.reference import cross_entropy, distribution


class UNDIAL(Objective):
    """Distil from the original, with each true token's logit lowered."""

    name = "undial"
    paper = "arXiv 2402.10052"

    beta: PositiveFloat = 10.0
    """How far the true token's logit is lowered."""
    retain: Retain = "none"

    def reference(self, batch: Batch) -> Tensor:
        lowered = self.beta * one_hot(batch.targets, batch.logits.shape[-1])
        return distribution(batch.logits - lowered)

    def forget_loss(self, batch: Batch) -> Tensor:
        return batch.mean(cross_entropy(batch.logits.log_softmax(-1), batch.reference))
