"""Refusal training."""

from collections.abc import Sequence

from pydantic import PositiveInt
from torch import Tensor

from unlearner.data.example import Example
from unlearner.methods.losses.substitutes import refusal_pairs
from unlearner.methods.objective import Objective
from unlearner.models import LM
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.trainer import Run


class Refusal(Objective):
    """Train a refusal for each question. The model usually still has the knowledge."""

    name = "refusal"
    paper = "as in RWKU, arXiv 2406.10890"

    epochs: PositiveInt = 4

    def encode(self, lm: LM, examples: Sequence[Example], run: Run) -> list[TrainingSample]:
        return [(refusal,) for refusal, _ in refusal_pairs(lm, examples, run)]

    def forget_loss(self, batch: Batch) -> Tensor:
        return -batch.mean(batch.logprobs)
