"""Cross-entropy unlearning."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unlearner.data.example import Example
from unlearner.methods.objective import Objective, Retain
from unlearner.models import LM
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.trainer import Run


class CEU(Objective):
    """Train towards the model's own prediction with the true token ruled out."""

    name = "ceu"
    paper = "arXiv 2503.01224"

    retain: Retain = "none"

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        # An answer's first token is mostly style, so it is not trained unless it is the only one.
        rows = (row for (row,) in super().encode(lm, examples, run))
        return [(row.only(range(1, len(row.scored)) or [0]),) for row in rows]

    def forget_loss(self, batch: Batch) -> Tensor:
        others = batch.logits.detach().scatter(1, batch.targets[:, None], -torch.inf).softmax(-1)
        return batch.mean(-(others * batch.logits.log_softmax(-1)).sum(-1))
