"""Sequential unlearning with gradient difference, and its presets."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from unlearner.data.training import TrainingData
from unlearner.methods.losses.ascent import GradientDifference
from unlearner.models import LM
from unlearner.models.architecture import Matrices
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
        indices = forget_batches(len(forget.samples), self.chunk, self.batch_size, self.epochs)
        retain_indices = retain_batches(indices, len(retain.samples), self.keep_ratio)
        # The loss is one mean over the mixed batch.
        share = 1 / (self.keep_ratio + 1)
        return [
            replace(forget, weight=forget.weight * share, fixed_batches=indices),
            replace(retain, weight=retain.weight * (1 - share), fixed_batches=retain_indices),
        ]

    def stopping(self, lm: LM, data: TrainingData, forget: Term) -> EarlyStopping:
        default, steps = super().stopping(lm, data, forget), len(forget.fixed_batches)
        chunk_steps = self.epochs * -(-self.chunk // self.batch_size)
        earliest = (steps - 1) // chunk_steps * chunk_steps + default.earliest
        return ChunkSchedule(steps, default.measure, earliest=earliest, chunk_steps=chunk_steps)


class AILSNTUA(SequentialLoRA):
    """SUGD as its authors run it with LoRA: three retain examples for each one forgotten."""

    name = "ails-ntua"
    paper = "in the style of arXiv 2503.02443"

    keep_ratio: PositiveInt = 3
    matrices: Matrices = "qv+mlp"


class SUGD(AILSNTUA):
    """Chunked gradient difference on the last blocks, with seven times as many retain examples."""

    name = "sugd"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-4, "full": 1e-4}

    epochs: PositiveInt = 7
    batch_size: PositiveInt = 1
    tune: Literal["full", "lora"] = "full"
    keep_ratio: PositiveInt = 7
    retain_weight: PositiveFloat = 0.5
    last_blocks: PositiveInt | None = 8


def forget_batches(count: int, chunk: int, batch_size: int, epochs: int) -> list[range]:
    """For each step, the indices of its forget samples. A chunk gets all its epochs in a row."""
    chunks = (range(count)[first : first + chunk] for first in range(0, count, chunk))
    return [
        indices[at : at + batch_size]
        for indices in chunks
        for at in list(range(0, len(indices), batch_size)) * epochs
    ]


def retain_batches(forget: list[range], count: int, ratio: int) -> list[list[int]]:
    """For each step, `ratio` retain indices for each forget sample. They wrap around at `count`."""
    cursors = (range(ratio * indices.start, ratio * indices.stop) for indices in forget)
    return [[at % count for at in cursor] for cursor in cursors] if count else []


@dataclass
class ChunkSchedule(EarlyStopping):
    """Each chunk resets the optimiser, and its learning rate falls from the full rate to zero."""

    chunk_steps: int = 1

    def lr_multiplier(self, step: int) -> float:
        start = step - step % self.chunk_steps
        end = min(start + self.chunk_steps, self.last_step)
        return (end - step) / (end - start)

    def review(self, step: int, weights: dict[str, Tensor]) -> bool:
        return super().review(step, weights) or step % self.chunk_steps == 0
