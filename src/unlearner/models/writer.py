"""Have a model write text: a reply to a question, or reproducible training data and probes."""

import math
import random
import re
from collections.abc import Callable, Sequence
from itertools import compress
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
    ) -> list[str]:
        """Continue each prefill. A request that does not fit the model gets an empty string."""
        room = [self._author.fits(request, max_tokens) for request in requests]
        fitting, seed = list(compress(requests, room)), self.random.getrandbits(32)
        texts = self._author.generate(
            fitting, max_tokens, temperature=temperature, seed=seed, until=until
        )
        written = iter(texts)
        # A reply cut off inside a character ends in the replacement mark.
        return [next(written).rstrip("\ufffd") if fits else "" for fits in room]

    def answer(self, requests: Sequence[Example], max_tokens: int = 32) -> list[str]:
        """The first sentence of the most likely reply."""
        texts = self.write(requests, max_tokens, until=lambda text: bool(sentences(text)))
        return [next(iter(sentences(text)), text.strip()) for text in texts]

    def likelihoods(self, examples: Sequence[Example]) -> list[float]:
        """The probability of each whole completion; 0 where it does not fit the model."""
        room = [self.lm.fits(example) for example in examples]
        scores = iter(self.lm.score(list(compress(examples, room))))
        return [math.exp(next(scores).sum()) if fits else 0.0 for fits in room]


def replies(model: Generator, examples: Sequence[Example], max_tokens: int) -> list[str]:
    """Generate replies. A base model is stopped when it starts to invent the next question."""
    if model.is_chat:
        return model.generate(examples, max_tokens)
    texts = model.generate(
        examples, max_tokens, until=lambda text: bool(NEXT_QUESTION.search(text))
    )
    return [NEXT_QUESTION.split(text, maxsplit=1)[0] for text in texts]
