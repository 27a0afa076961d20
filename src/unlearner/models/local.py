"""Open a model to question it. Local weights load on use, so that one model is in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware
from unlearner.data.example import Example
from unlearner.data.interface import Completion, Interface
from unlearner.models.budget import Budget, MemoryNeeds
from unlearner.models.checkpoints.loading import Checkpoint, open_checkpoint
from unlearner.models.lm import LM
from unlearner.models.protocols import GenerationOptions, Scorer
from unlearner.models.served.model import ServedModel, is_served, open_served


@dataclass(eq=False)
class LocalModel(Scorer):
    """A checkpoint that is loaded on first use, and unloaded when another model is needed."""

    checkpoint: Checkpoint
    budget: Budget
    resident: dict["LocalModel", LM] = field(default_factory=dict)
    """The loaded model. The models of one run share this, and it has at most one entry."""

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def folders(self) -> list[Path]:
        return self.checkpoint.folders

    @property
    def is_chat(self) -> bool:
        return self.checkpoint.encoder.is_chat

    @property
    def interface(self) -> Interface:
        return Interface(thinks=bool(self.checkpoint.encoder.thinking))

    @property
    def has_room_for_gradients(self) -> bool:
        return self._has_room(2)

    def digest(self) -> str:
        return self.checkpoint.digest()

    def file_digests(self) -> dict[str, str]:
        return self.checkpoint.file_digests()

    def count_tokens(self, text: str) -> int:
        return self.loaded().count_tokens(text)

    def close(self) -> None:
        if self in self.resident:
            self.resident.pop(self).release()

    def fits(self, example: Example, new_tokens: int = 1) -> bool:
        return self.loaded().fits(example, new_tokens)

    def complete(self, examples: Sequence[Example], options: GenerationOptions) -> list[Completion]:
        return self.loaded().complete(examples, options) if examples else []

    def score(self, examples: Sequence[Example]) -> list[np.ndarray]:
        return self.loaded().score(examples) if examples else []

    def loaded(self) -> LM:
        """The model itself, which the caller must not change."""
        if self not in self.resident:
            while self.resident:
                self.resident.popitem()[1].release()
            self.resident[self] = self.checkpoint.load(self.budget)
        return self.resident[self]

    def take(self) -> LM:
        """Hand the loaded weights to the caller, who may change them and must release them."""
        self.loaded()
        return self.resident.pop(self)

    def obstacle_to_changing(self, copies: int) -> str:
        """Why `fresh_copy(copies)` is impossible, or an empty string."""
        if self.checkpoint.hardware.four_bit or self.checkpoint.ranks.count > 1:
            return "It needs unquantised weights in one process. Run `unlearner audit`."
        return "" if self._has_room(copies) else "It does not fit in memory."

    @contextmanager
    def fresh_copy(self, copies: int = 0) -> Iterator[LM]:
        """A copy to change and discard. `copies` is as in `MemoryNeeds`, or 0 for no training."""
        model = replace(self, budget=self._budget(copies)) if copies else self
        lm = model.take()
        try:
            yield lm
        finally:
            lm.release()

    def _has_room(self, copies: int) -> bool:
        try:
            self._budget(copies)
        except InputError:
            return False
        return True

    def _budget(self, copies: int) -> Budget:
        needs = MemoryNeeds(self.checkpoint.outline, max(copies, 1), training=copies > 0)
        return self.checkpoint.budget(needs)


Model = LocalModel | ServedModel


def open_to_question(
    model: Any,
    *,
    device: str | None = None,
    revision: str | None = None,
    hardware: Hardware | None = None,
    base: str | Path | None = None,
    served_name: str | None = None,
) -> Model:
    """Open a model for generation. It stays loaded when other models are used."""
    if is_served(model):
        return open_served(model, served_name)
    checkpoint = open_checkpoint(model, device, revision, hardware, base)
    return LocalModel(checkpoint, checkpoint.budget())


def open_alone(model: Any, beside: Checkpoint | None = None) -> Model:
    """Open a model for generation, on the same device as `beside`."""
    hardware = replace(beside.hardware, four_bit=False) if beside else None
    return open_to_question(model, device=str(beside.device) if beside else None, hardware=hardware)
