"""The base class of `default` for records without a base, and for a behaviour."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from unlearner.methods.base import Rank, Trained
from unlearner.models import LM, Encoded
from unlearner.models.budget import MemoryNeeds
from unlearner.training.subspace import fitting_adapter_inputs, moment_bytes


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
