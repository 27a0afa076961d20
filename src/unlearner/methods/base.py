"""The base classes of all methods."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from unlearner.core.errors import InputError
from unlearner.data.training import TargetKind, TrainingData
from unlearner.models import LM, Checkpoint
from unlearner.models.adapters import add_lora, scale_adapter
from unlearner.models.architecture import inner_blocks, language_tower, projections
from unlearner.models.budget import MemoryNeeds
from unlearner.training.trainer import Outcome, Run

FINE_TUNED = "fine-tuned"
"""The key of the variant for a person's rows, and for text records whose base model is known."""
FINE_TUNED_NAMES = "fine-tuned names"
"""The key of the variant for names, in a model whose base is known."""
T = TypeVar("T")
Rank = Annotated[int, Field(ge=1, le=1024)]


@dataclass(frozen=True)
class RunConditions:
    """The facts about a run that a method checks its settings against."""

    goal: TargetKind
    original: Checkpoint
    has_retain_records: bool = False
    as_adapter: bool = False

    def require_one_process(self, what: str) -> None:
        if self.original.ranks.count > 1:
            raise InputError(f"{what} runs in one process. Start it without torchrun.")


class Method(BaseModel):
    """A way of unlearning. Its fields are its settings, and `apply` changes the model."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    needs_answers: ClassVar[bool] = True
    """Whether records must contain answers as well as questions."""
    uses_extras: ClassVar[bool] = False
    """Whether it reads `extra_forget` and `extra_retain`."""
    uses_base: ClassVar[bool] = False
    """Whether it reads `Run.base`."""
    needs_every_retain_record: ClassVar[bool] = False
    """If so, no retain record is reserved for the audit."""
    fixed: ClassVar[dict[TargetKind, dict[str, Any]]] = {}
    """For each kind of target, the settings that the user cannot change, with their values."""
    variants: ClassVar[dict[str, type["Method"]]] = {}
    """The methods that replace this one for some kinds of target, or for `FINE_TUNED`."""

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("unlearner.")

    @property
    def stops_early(self) -> bool:
        """If so, some examples are reserved for validation."""
        return getattr(self, "early_stop", False)

    def check(self, use: RunConditions) -> None:
        """Raise `InputError` if the settings do not suit this use. No weights are loaded yet."""

    def other_models(self) -> list[Checkpoint]:
        """The models that the method reads, besides the original."""
        return []

    def needs(self, outline: Any) -> MemoryNeeds:
        """The memory that the method needs. `outline` is the model without its weights."""
        return MemoryNeeds(outline, training=False)

    @abstractmethod
    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        """Change the model in place, and say how the work ended.

        Args:
            lm: The model to change.
            data: The forget set and the retain set.
            run: The run's seed and progress, and where its state is saved.
        """


class Trained(Method):
    """A method that changes weights.

    If an inherited setting would have no effect in a subclass, the subclass removes it by declaring
    it again as a `ClassVar`.
    """

    usual_lr: ClassVar[dict[str, float]] = {"lora": 5e-4, "full": 3e-5}

    epochs: PositiveInt = 10
    """The maximum number of passes over the forget set."""
    lr: PositiveFloat | None = None
    """The learning rate. The default depends on the method and on `tune`."""
    batch_size: PositiveInt = 4
    """The number of forget examples in each step. A step has as many retain examples."""
    tune: Literal["full", "lora"] = "lora"
    """Train the weights themselves, or a low-rank adapter."""
    rank: Rank = 16
    """The adapter's rank."""
    early_stop: bool = True
    """Stop once the validation probes are forgotten."""
    save_every: PositiveInt = 20
    """The number of steps between the saves from which --resume continues."""

    @property
    def learning_rate(self) -> float:
        return self.lr or self.usual_lr[self.tune]

    def needs(self, outline: Any) -> MemoryNeeds:
        return MemoryNeeds(outline, copies=4) if self.tune == "full" else MemoryNeeds(outline)

    def trained_blocks(self, lm: LM) -> Sequence[int]:
        return inner_blocks(lm.model)

    def adapted_matrices(self, lm: LM) -> dict[str, Any]:
        """The matrices that get an adapter."""
        return projections(lm.model, self.trained_blocks(lm))

    def adapter_rank(self, lm: LM) -> int:
        return self.rank

    def fully_trained(self, lm: LM) -> Sequence[Any]:
        """The modules or weights that `tune=full` trains."""
        return language_tower(lm.model)

    def unfreeze(self, lm: LM, seed: int) -> None:
        """Add the adapter or, with `tune=full`, make the weights trainable."""
        if self.tune == "lora":
            add_lora(lm, self.adapter_rank(lm), seed, self.adapted_matrices(lm))
        else:
            for part in self.fully_trained(lm):
                part.requires_grad_(True)

    def retain_subset(self, retain: Sequence[T], forget_count: int, seed: int) -> list[T]:
        """Sample as many retain examples as the run can use, so that none is prepared in vain."""
        limit = self.epochs * (forget_count + self.batch_size)
        return list(retain) if len(retain) <= limit else Random(seed).sample(list(retain), limit)


class ScalableMethod(Trained):
    """Can apply only a share of the change that it has trained."""

    strength: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the change that is applied. A smaller one retains more and forgets less."""

    def check(self, use: RunConditions) -> None:
        if self.strength < 1 and self.tune != "lora":
            raise InputError("strength scales an adapter, so it goes with tune=lora.")

    def apply_strength(self, lm: LM, outcome: Outcome) -> Outcome:
        if self.strength == 1:
            return outcome
        scale_adapter(lm, self.strength)
        reason = f"{outcome.reason} Then its change was scaled to {self.strength:.0%}."
        return replace(outcome, reason=reason)
