"""Refusal training."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor

from unlearner.data.example import Example
from unlearner.methods.objective import Objective
from unlearner.methods.substitutes import refusal_pairs
from unlearner.model import LM
from unlearner.training.batch import Batch
from unlearner.training.loop import Run
from unlearner.training.terms import Lesson


class Refusal(Objective):
    """Teach a refusal for each question. The knowledge usually stays underneath."""

    name: ClassVar[str] = "refusal"
    paper: ClassVar[str] = "as in RWKU, arXiv 2406.10890"

    epochs: PositiveInt = 4

    def lessons(self, lm: LM, examples: Sequence[Example], run: Run) -> list[Lesson]:
        return [(refusal,) for refusal, _ in refusal_pairs(lm, examples, run)]

    def forget_loss(self, batch: Batch) -> Tensor:
        return -batch.mean(batch.logprobs)
