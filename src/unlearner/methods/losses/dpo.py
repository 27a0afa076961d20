"""Direct preference optimisation against the true answer, and its preset AltPO."""

from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearner.data.example import Example
from unlearner.methods.losses.substitutes import invented_pairs, refusal_pairs
from unlearner.methods.objective import Objective
from unlearner.models import LM
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.trainer import Run


class DPO(Objective):
    """Prefer a refusal, or an invented answer, to the true one."""

    name = "dpo"
    paper = "as in TOFU, arXiv 2401.06121"

    beta: PositiveFloat = 0.1
    """With a higher value, the gradient shrinks sooner as the answers become unlikely."""
    prefer: Literal["refusal", "invention"] = "refusal"
    """The kind of reply that replaces the true answer."""
    samples: PositiveInt = 1
    """The number of invented answers for each true answer."""

    @property
    def can_be_private(self) -> bool:  # type: ignore[override]
        return self.prefer == "refusal" or self.samples == 1

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        if self.prefer == "refusal":
            return refusal_pairs(lm, examples, run)
        return invented_pairs(lm, examples, run, self.samples)

    def reference(self, batch: Batch) -> Tensor:
        return batch.logprobs

    def forget_loss(self, batch: Batch) -> Tensor:
        preferred, true = batch.sum(batch.logprobs - batch.reference).view(-1, 2).T
        return -2 / self.beta * logsigmoid(self.beta * (preferred - true))


class AltPO(DPO):
    """Prefer several invented answers to the true one. The model learns confident falsehoods."""

    name = "altpo"
    paper = "ACL Anthology 2025.coling-main.252"

    prefer: Literal["refusal", "invention"] = "invention"
    samples: PositiveInt = 5
    epochs: PositiveInt = 2
