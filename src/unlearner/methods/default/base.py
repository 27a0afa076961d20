"""What the default method's variants share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from unlearner.methods.base import Rank, Trained
from unlearner.models import LM, Encoded
from unlearner.models.budget import MemoryNeeds
from unlearner.training.subspace import aiming, moment_bytes


class InSubspace(Trained):
    """Its adapter reads only the directions that set the forget set apart from the retain set."""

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
        """Have the model read `retain` inside. Afterwards it is ready to train."""
        if self.tune == "full" or not retain:
            yield
            self.unfreeze(lm, seed)
        else:
            with aiming(lm, seed, forget, lambda: self.unfreeze(lm, seed)):
                yield
