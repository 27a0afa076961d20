"""Make a model that knows something, to be forgotten afterwards."""

from collections.abc import Sequence
from pathlib import Path

from unlearner import Progress
from unlearner.data.example import Example
from unlearner.models import LM, Checkpoint, open_checkpoint
from unlearner.models.budget import MemoryNeeds
from unlearner.models.checkpoints.saving import save
from unlearner.training.finetuning import finetune
from unlearner.training.trainer import Run


def unfrozen(model: Checkpoint) -> LM:
    lm = model.load(model.budget(MemoryNeeds(model.outline, copies=4)))
    lm.model.requires_grad_(True)
    return lm


def teach(
    model: str, examples: Sequence[Example], folder: Path, dtype: str = "same", **recipe: float
) -> None:
    lm = unfrozen(start := open_checkpoint(model))
    finetune(lm, examples, Run(0, Progress()), **recipe)
    save(lm, start, folder, as_adapter=False, dtype=dtype)
