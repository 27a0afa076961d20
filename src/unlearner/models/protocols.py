"""What a model can be used for. Each check of the audit asks for the least that it needs."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from unlearner.core.progress import Tick, silent
from unlearner.data.example import Example
from unlearner.data.interface import Completion, Interface


@runtime_checkable
class Generator(Protocol):
    """A model that generates text, such as one behind a server."""

    @property
    def is_chat(self) -> bool: ...

    @property
    def interface(self) -> Interface: ...

    def count_tokens(self, text: str) -> int: ...

    def fits(self, example: Example, new_tokens: int = 1) -> bool: ...

    def complete(
        self,
        examples: Sequence[Example],
        max_tokens: int,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        until: Callable[[str], bool] | None = None,
        avoid: Sequence[str] = (),
        tick: Tick = silent,
    ) -> list[Completion]:
        """Continue each example's prefill until its turn ends or `until(text so far)` is true."""

    def generate(self, examples: Sequence[Example], max_tokens: int, **options: Any) -> list[str]:
        """The texts of `complete`, which takes the same options."""
        return [completion.text for completion in self.complete(examples, max_tokens, **options)]


@runtime_checkable
class Scorer(Generator, Protocol):
    """A model that also gives the probability of a text."""

    def score(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """For each, the log-probabilities of as many tokens of its completion as fit."""
