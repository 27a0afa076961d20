"""Sequential unlearning with gradient difference, and its presets."""

from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt

from unlearner.data.training import TrainingData
from unlearner.methods.losses.grad_diff import GradientDifference
from unlearner.models import LM
from unlearner.models.layers import Matrices
from unlearner.training.chunks import Restarting, ScheduledTerm, in_chunks
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import Term
from unlearner.training.trainer import Run


class SequentialLoRA(GradientDifference):
    """Gradient difference on one chunk of the forget set after another, in a single adapter."""

    name: ClassVar[str] = "sequential-lora"
    paper: ClassVar[str] = "in the style of arXiv 2602.17692"

    epochs: PositiveInt = 4
    """Passes over each chunk."""
    early_stop: bool = False
    """Stop within the last chunk once the validation probes are forgotten."""
    chunk: PositiveInt = 32
    """Examples to forget in each chunk."""
    keep_ratio: PositiveInt = 1
    """Examples to keep for each one to forget."""

    @property
    def can_be_private(self) -> bool:
        return False

    def terms(self, lm: LM, data: TrainingData, run: Run) -> list[Term]:
        forget = self.forget_term(lm, data, run)
        keep = self.retain_term(lm, data.retain[: self.keep_ratio * len(data.forget)], run)
        plan = in_chunks(
            len(forget.samples),
            len(keep.samples),
            chunk=self.chunk,
            batch_size=self.batch_size,
            ratio=self.keep_ratio,
            epochs=self.epochs,
        )
        # The loss is one mean over the mixed batch.
        share = 1 / (self.keep_ratio + 1)
        forget = replace(forget, weight=forget.weight * share)
        keep = replace(keep, weight=keep.weight * (1 - share))
        return [
            ScheduledTerm(**vars(forget), places=plan.forget, starts=plan.starts),
            ScheduledTerm(**vars(keep), places=plan.keep),
        ]

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        assert isinstance(forget, ScheduledTerm)
        usual = super().stopping(lm, data, forget)
        return Restarting(
            last_step=len(forget.places),
            measure=usual.measure,
            earliest=forget.starts[-1] + usual.earliest,
            starts=list(forget.starts),
        )


class AILSNTUA(SequentialLoRA):
    """SUGD as its authors run it with LoRA: three examples kept for each one forgotten."""

    name: ClassVar[str] = "ails-ntua"
    paper: ClassVar[str] = "in the style of arXiv 2503.02443"

    keep_ratio: PositiveInt = 3
    matrices: Matrices = "qv+mlp"


class SUGD(AILSNTUA):
    """Chunked gradient difference on the last blocks, with seven examples kept for each."""

    name: ClassVar[str] = "sugd"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-4, "full": 1e-4}

    epochs: PositiveInt = 7
    batch_size: PositiveInt = 1
    tune: Literal["full", "lora"] = "full"
    keep_ratio: PositiveInt = 7
    retain_weight: PositiveFloat = 0.5
    last_blocks: PositiveInt | None = 8
