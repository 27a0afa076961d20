"""Have a model write text: a reply to a question, or reproducible training data and probes."""

import math
import random
import re
from collections.abc import Callable, Sequence
from typing import Any

from unlearner.core.text import sentences
from unlearner.data.example import Example
from unlearner.models.protocols import Generator

NEXT_QUESTION = re.compile(r"\n\s*Q(?:uestion)?:")


class Writer:
    """Generates training data and probes with its own seeded random numbers."""

    def __init__(self, lm: Any, seed: int | str, author: Generator | None = None) -> None:
        """With an `author`, that model writes, and `lm` only scores, if it can."""
        self.lm, self._author = lm, author or lm
        self.random = random.Random(seed)

    def write(
        self,
        requests: Sequence[Example],
        max_tokens: int,
        temperature: float = 0.0,
        until: Callable[[str], bool] | None = None,
        avoid: Sequence[str] = (),
    ) -> list[str]:
        """Continue each prefill. A request that does not fit the model gets an empty string."""
        room = [self._author.fits(request, max_tokens) for request in requests]
        replies = iter(
            self._author.generate(
                [request for request, fits in zip(requests, room, strict=True) if fits],
                max_tokens,
                temperature=temperature,
                seed=self.random.getrandbits(32),
                until=until,
                avoid=avoid,
            )
        )
        # A reply cut off inside a character ends in the replacement mark.
        return [next(replies).rstrip("\ufffd") if fits else "" for fits in room]

    def answer(self, requests: Sequence[Example], max_tokens: int = 32) -> list[str]:
        """The first sentence of the most likely reply."""
        replies = self.write(requests, max_tokens, until=lambda text: bool(sentences(text)))
        return [next(iter(sentences(reply)), reply.strip()) for reply in replies]

    def likelihoods(self, examples: Sequence[Example]) -> list[float]:
        """The probability of each whole completion; 0 where it does not fit the model."""
        room = [self.lm.fits(example) for example in examples]
        scores = iter(self.lm.score([e for e, fits in zip(examples, room, strict=True) if fits]))
        return [math.exp(next(scores).sum()) if fits else 0.0 for fits in room]


def replies(
    model: Generator, examples: Sequence[Example], max_tokens: int, avoid: Sequence[str] = ()
) -> list[str]:
    """Generate replies. A base model is stopped when it starts to invent the next question."""
    if model.is_chat:
        return model.generate(examples, max_tokens, avoid=avoid)
    texts = model.generate(
        examples, max_tokens, until=lambda text: bool(NEXT_QUESTION.search(text)), avoid=avoid
    )
    return [NEXT_QUESTION.split(text, maxsplit=1)[0] for text in texts]
