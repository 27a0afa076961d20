"""What a model can be used for. Each check of the audit asks for the least that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from unlearner.core.progress import Tick, silent
from unlearner.data.example import Example
from unlearner.data.interface import Completion, Interface


@dataclass(frozen=True)
class GenerationOptions:
    max_tokens: int
    """The most that one reply may have."""
    temperature: float = 0.0
    """0 for the most likely reply."""
    seed: int = 0
    until: Callable[[str], bool] | None = None
    """Ends a reply before its turn does, once it is true of the text so far."""
    avoid: Sequence[str] = ()
    """No reply has a token that opens one of these words."""
    tick: Tick = silent
    """Is told how many of the replies are written."""


@runtime_checkable
class Generator(Protocol):
    """A model that generates text, such as one behind a server."""

    @property
    def is_chat(self) -> bool: ...

    @property
    def interface(self) -> Interface: ...

    def count_tokens(self, text: str) -> int: ...

    def fits(self, example: Example, new_tokens: int = 1) -> bool: ...

    def complete(self, examples: Sequence[Example], options: GenerationOptions) -> list[Completion]:
        """Continue each example's prefill, and say how each reply ended."""

    def generate(self, examples: Sequence[Example], max_tokens: int, **options: Any) -> list[str]:
        """The texts of `complete`. The options are the fields of `GenerationOptions`."""
        completions = self.complete(examples, GenerationOptions(max_tokens, **options))
        return [completion.text for completion in completions]


@runtime_checkable
class Scorer(Generator, Protocol):
    """A model that also gives the probability of a text."""

    def score(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """For each, the log-probabilities of as many tokens of its completion as fit."""
