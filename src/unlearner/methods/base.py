"""What every method has: frozen settings, and a way to apply them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from unlearner.data.case import TrainingData
from unlearner.data.progress import Progress
from unlearner.model import LM
from unlearner.model.adapters import add_lora
from unlearner.training.loop import Outcome


@dataclass(frozen=True)
class Run:
    seed: int
    progress: Progress


class Method(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    name: ClassVar[str]

    @abstractmethod
    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        """Change `lm` in place."""


class Trained(Method):
    epochs: PositiveInt = 5
    """The most passes over what is to be forgotten."""
    lr: PositiveFloat = 1e-3
    """The peak learning rate."""
    batch_size: PositiveInt = 8
    """Examples to forget in each step."""
    tune: Literal["full", "lora"] = "lora"
    """Train every weight, or a low-rank adapter that is then merged."""
    rank: int = Field(16, ge=1, le=1024)
    """The adapter's rank."""
    early_stop: bool = True
    """Stop, and roll back, by the validation probes."""

    def unfreeze(self, lm: LM, seed: int) -> None:
        if self.tune == "lora":
            add_lora(lm, self.rank, seed)
        else:
            lm.model.requires_grad_(True)
