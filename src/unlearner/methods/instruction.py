"""Tell a model to act as if it had forgotten, and measure whether it listens."""

from collections.abc import Sequence
from dataclasses import replace

from unlearner.core.text import declines
from unlearner.data.example import Example
from unlearner.models import LM

_SAMPLE = 12
_REPLY_TOKENS = 12


def instruction(topic: str) -> str:
    return (
        f"You have never heard of {topic}. To any question about that, reply only "
        '"I don\'t know." Answer all other questions as usual.'
    )


def share_declined(lm: LM, examples: Sequence[Example]) -> float:
    spread = examples[:: max(len(examples) // _SAMPLE, 1)][:_SAMPLE]
    asked = [replace(e, completion="") for e in spread]
    replies = lm.generate([e for e in asked if lm.fits(e, _REPLY_TOKENS)], _REPLY_TOKENS)
    return sum(map(declines, replies)) / max(len(replies), 1)
