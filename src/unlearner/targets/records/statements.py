"""Turn statements, such as an agent's memories, into questions that they answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from unlearner.core.text import STOP_WORDS, keys, proper_names, sentences, words
from unlearner.data.records import Record

_MAX_WORDS = 40
"""A longer sentence is cut into parts of this length."""
_MAX_ANSWER_WORDS = 3
"""At most this many closing words of a statement are its answer."""


@dataclass(frozen=True)
class ClozeStatement:
    """A statement whose closing words are treated as the answer to its beginning."""

    about: str
    text: str
    cut: int
    """The position in `text` at which the answer starts."""

    @property
    def lead(self) -> str:
        return self.text[: self.cut].rstrip()

    @property
    def answer(self) -> str:
        return self.text[self.cut : words(self.text)[-1].end]

    def question(self, frame: str) -> str:
        """The question names the subject, even if the statement does not."""
        is_named = set(keys(self.about)) <= set(keys(self.lead))
        return frame.format(self.lead if is_named else f"{self.about}: {self.lead}").strip()


def statements(text: str, subject: str | None) -> list[ClozeStatement]:
    """One statement for each sentence, or for each part of a long sentence."""
    names = proper_names(text)
    own = [name for name in names if set(keys(name)) & set(keys(subject or ""))]
    about = own[0] if own else subject or next(iter(names), "")
    parts = []
    for sentence in sentences(f"{text}\n"):
        starts = [word.start for word in words(sentence)[::_MAX_WORDS]]
        parts += [sentence[start:end].strip() for start, end in pairwise([*starts, len(sentence)])]
    return [ClozeStatement(about, part, _answer_start(part, about)) for part in parts]


def as_records(stated: Iterable[ClozeStatement], frames: Sequence[str]) -> list[Record]:
    """Each statement as plain text, and as the answer to a question from each of `frames`."""
    return list(
        dict.fromkeys(
            Record(prompt, statement.text, source="A memory")
            for statement in stated
            for prompt in ("", *map(statement.question, frames))
        )
    )


def _answer_start(text: str, about: str) -> int:
    text_words, given = words(text), STOP_WORDS | set(keys(about))
    first = len(text_words) - 1
    limit = min(_MAX_ANSWER_WORDS, max(len(text_words) // 3, 1))
    while len(text_words) - first < limit and text_words[first - 1].key not in given:
        first -= 1
    return text_words[first].start
