"""What every method has: frozen settings, and a way to apply them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from unlearner.core.errors import InputError
from unlearner.data.training import TargetKind, TrainingData
from unlearner.models import LM, Checkpoint
from unlearner.models.adapters import add_lora
from unlearner.models.architecture import inner_blocks, language_tower, projections
from unlearner.models.budget import MemoryNeeds
from unlearner.training.trainer import Outcome, Run

FINE_TUNED = "fine-tuned"
"""Stands for a person's rows, and for any records where the base model is known."""
T = TypeVar("T")
Rank = Annotated[int, Field(ge=1, le=1024)]


@dataclass(frozen=True)
class RunConditions:
    """What a method is about to be used for."""

    goal: TargetKind
    original: Checkpoint
    has_retain_records: bool = False
    as_adapter: bool = False

    def require_one_process(self, what: str) -> None:
        if self.original.ranks.count > 1:
            raise InputError(f"{what} runs in one process. Start it without torchrun.")


class Method(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    needs_answers: ClassVar[bool] = True
    """Whether records must hold answers as well as questions."""
    uses_extras: ClassVar[bool] = False
    """Whether it reads `extra_forget` and `extra_retain`."""
    uses_base: ClassVar[bool] = False
    """Whether it reads `Run.base`."""
    needs_every_retain_record: ClassVar[bool] = False
    """If so, none is held back for the audit."""
    fixed: ClassVar[dict[TargetKind, dict[str, Any]]] = {}
    """By kind of target, the settings that cannot be chosen for it, with their values."""
    variants: ClassVar[dict[str, type["Method"]]] = {}
    """The methods that stand in for this one, under its name, for another kind of target or for
    `FINE_TUNED`."""

    @property
    def stops_early(self) -> bool:
        """If so, some examples are held back to validate on."""
        return getattr(self, "early_stop", False)

    def check(self, use: RunConditions) -> None:
        """Raise `InputError` if the settings do not suit this use. No weights are loaded yet."""

    def other_models(self) -> list[Checkpoint]:
        """Those that it reads besides the original."""
        return []

    def needs(self, outline: Any) -> MemoryNeeds:
        """The memory that it takes on a model of this architecture."""
        return MemoryNeeds(outline, training=False)

    @abstractmethod
    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        """Change `lm` in place."""


class Trained(Method):
    """A method that changes weights.

    A subclass on which an inherited setting would do nothing declares it again as a `ClassVar`.
    """

    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-4, "full": 3e-5}

    epochs: PositiveInt = 10
    """The most passes over the forget set."""
    lr: PositiveFloat | None = None
    """The learning rate. Left out, it is the method's usual one for `tune`."""
    batch_size: PositiveInt = 4
    """Forget examples in each step. As many retain examples come with them."""
    tune: Literal["full", "lora"] = "lora"
    """Train the weights themselves, or a low-rank adapter."""
    rank: Rank = 16
    """The adapter's rank."""
    early_stop: bool = True
    """Stop once the validation probes are forgotten."""
    save_every: PositiveInt = 20
    """Steps between the saves that --resume carries on from."""

    @property
    def learning_rate(self) -> float:
        return self.lr or self.usual_lr[self.tune]

    def needs(self, outline: Any) -> MemoryNeeds:
        return MemoryNeeds(outline, copies=4) if self.tune == "full" else MemoryNeeds(outline)

    def trained_blocks(self, lm: LM) -> Sequence[int]:
        return inner_blocks(lm.model)

    def adapted(self, lm: LM) -> dict[str, Any]:
        """The matrices that get an adapter."""
        return projections(lm.model, self.trained_blocks(lm))

    def adapter_rank(self, lm: LM) -> int:
        return self.rank

    def trained_whole(self, lm: LM) -> Sequence[Any]:
        """The modules or weights that `tune=full` trains."""
        return language_tower(lm.model)

    def unfreeze(self, lm: LM, seed: int) -> None:
        if self.tune == "lora":
            add_lora(lm, self.adapter_rank(lm), seed, self.adapted(lm))
        else:
            for part in self.trained_whole(lm):
                part.requires_grad_(True)

    def reachable(self, retain: Sequence[T], forget_count: int, seed: int) -> list[T]:
        """As much of the retain set as the run can meet, so that none is prepared in vain."""
        most = self.epochs * (forget_count + self.batch_size)
        return list(retain) if len(retain) <= most else Random(seed).sample(list(retain), most)
