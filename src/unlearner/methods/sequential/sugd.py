"""Sequential unlearning with gradient difference, and its presets."""

from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt

from unlearner.data.training import TrainingData
from unlearner.methods.losses.ga import GradientDifference
from unlearner.models import LM
from unlearner.models.architecture import Matrices
from unlearner.training.chunks import Restarting, alongside, in_chunks
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term
from unlearner.training.trainer import Run


class SequentialLoRA(GradientDifference):
    """Gradient difference on one chunk of the forget set after another, in a single adapter."""

    name = "sequential-lora"
    paper = "in the style of arXiv 2602.17692"
    can_be_private = False

    epochs: PositiveInt = 4
    """Passes over each chunk."""
    early_stop: bool = False
    """Stop within the last chunk once the validation probes are forgotten."""
    chunk: PositiveInt = 32
    """Forget examples in each chunk."""
    keep_ratio: PositiveInt = 1
    """Retain examples for each forget example."""

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = self.forget_term(lm, data, run)
        retain = self.retain_term(lm, data.retain[: self.keep_ratio * len(data.forget)], run)
        places = in_chunks(len(forget.samples), self.chunk, self.batch_size, self.epochs)
        beside = alongside(places, len(retain.samples), self.keep_ratio)
        # The loss is one mean over the mixed batch.
        share = 1 / (self.keep_ratio + 1)
        return [
            replace(forget, weight=forget.weight * share, places=places),
            replace(retain, weight=retain.weight * (1 - share), places=beside),
        ]

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        usual, steps = super().stopping(lm, data, forget), len(forget.places)
        each = self.epochs * -(-self.chunk // self.batch_size)
        earliest = (steps - 1) // each * each + usual.earliest
        return Restarting(steps, usual.measure, earliest=earliest, chunk_steps=each)


class AILSNTUA(SequentialLoRA):
    """SUGD as its authors run it with LoRA: three retain examples for each one forgotten."""

    name = "ails-ntua"
    paper = "in the style of arXiv 2503.02443"

    keep_ratio: PositiveInt = 3
    matrices: Matrices = "qv+mlp"


class SUGD(AILSNTUA):
    """Chunked gradient difference on the last blocks, with seven retain examples for each."""

    name = "sugd"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-4, "full": 1e-4}

    epochs: PositiveInt = 7
    batch_size: PositiveInt = 1
    tune: Literal["full", "lora"] = "full"
    keep_ratio: PositiveInt = 7
    retain_weight: PositiveFloat = 0.5
    last_blocks: PositiveInt | None = 8
