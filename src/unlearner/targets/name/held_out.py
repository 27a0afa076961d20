"""Which facts about a name no method trains on, so that the audit can ask what was never taught.

The choice rests on a fact's words alone. An audit therefore knows it without the training set,
whatever its seed and however it words its questions.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from unlearner.core.text import STOP_WORDS, keys
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.targets.writer import Writer

_ONE_IN = 5
_HEADLINES = ("Who or what is {}?", "What is {} best known for?")
_HEADLINE_TOKENS = 48


@dataclass(frozen=True)
class HeldOut:
    exempt: frozenset[str]
    """The words of the names, and of what they are best known for. Those must be trained on."""

    @classmethod
    def of(cls, writer: Writer, subjects: Sequence[Subject]) -> "HeldOut":
        asked = [Example(frame.format(s.name)) for s in subjects for frame in _HEADLINES]
        texts = [*writer.write(asked, _HEADLINE_TOKENS), *(f for s in subjects for f in s.forms)]
        return cls(frozenset(keys(" ".join(texts))) | STOP_WORDS)

    def words(self, facts: Iterable[str]) -> set[str]:
        stated = {key for fact in facts for key in keys(fact)} - self.exempt
        return {key for key in stated if zlib.crc32(key.encode()) % _ONE_IN == 0}
