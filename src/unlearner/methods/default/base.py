"""The base classes of the variants of `default`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from unlearner.core.errors import InputError
from unlearner.methods.base import Rank, RunConditions, Trained
from unlearner.models import LM, Encoded
from unlearner.models.adapters import scale_adapter
from unlearner.models.budget import MemoryNeeds
from unlearner.training.subspace import fitting_adapter_inputs, moment_bytes
from unlearner.training.trainer import Outcome


class ScalableMethod(Trained):
    """Can apply only a share of the change that it has trained."""

    name = "default"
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


class SubspaceMethod(Trained):
    """Trains an adapter that reads only the directions that separate forget from retain text."""

    name = "default"
    rank: Rank = 32

    def needs(self, outline: Any) -> MemoryNeeds:
        if self.tune == "full":
            return super().needs(outline)
        return MemoryNeeds(outline, preparation=moment_bytes(outline))

    @contextmanager
    def unfreezing(
        self, lm: LM, seed: int, forget: Sequence[Sequence[Encoded]], retain: Sequence[object]
    ) -> Iterator[None]:
        """Run the model on `retain` inside this context. On exit, the model is ready to train."""
        if self.tune == "full" or not retain:
            yield
            self.unfreeze(lm, seed)
        else:
            with fitting_adapter_inputs(lm, seed, forget, lambda: self.unfreeze(lm, seed)):
                yield
