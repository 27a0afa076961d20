"""Turn statements, such as an agent's memories, into questions that they answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from unlearner.core.text import STOP_WORDS, keys, proper_names, sentences, words
from unlearner.data.records import Record

_MOST_WORDS = 40
_MOST_ANSWER_WORDS = 3


@dataclass(frozen=True)
class ClozeStatement:
    about: str
    text: str
    cut: int
    """Where its closing words start. They are taken for the fact."""

    @property
    def lead(self) -> str:
        return self.text[: self.cut].rstrip()

    @property
    def answer(self) -> str:
        return self.text[self.cut : words(self.text)[-1].end]

    def question(self, frame: str) -> str:
        """It names the subject, even where the statement does not."""
        is_named = set(keys(self.about)) <= set(keys(self.lead))
        return frame.format(self.lead if is_named else f"{self.about}: {self.lead}").strip()


def statements(text: str, subject: str | None) -> list[ClozeStatement]:
    """One for each sentence, or each part of a long one."""
    names = proper_names(text)
    own = [name for name in names if set(keys(name)) & set(keys(subject or ""))]
    about = own[0] if own else subject or next(iter(names), "")
    parts = [
        sentence[
            sentence_words[at].start : sentence_words[at + _MOST_WORDS].start if more else None
        ].strip()
        for sentence in sentences(f"{text}\n")
        for sentence_words in [words(sentence)]
        for at in range(0, len(sentence_words), _MOST_WORDS)
        for more in [at + _MOST_WORDS < len(sentence_words)]
    ]
    return [ClozeStatement(about, part, _cut(part, about)) for part in parts]


def as_records(stated: Iterable[ClozeStatement], frames: Sequence[str]) -> list[Record]:
    """Each as bare text, and as the answer to a question in each frame."""
    return list(
        dict.fromkeys(
            Record(prompt, statement.text, source="A memory")
            for statement in stated
            for prompt in ("", *map(statement.question, frames))
        )
    )


def _cut(text: str, about: str) -> int:
    text_words, given = words(text), STOP_WORDS | set(keys(about))
    first = len(text_words) - 1
    most = min(_MOST_ANSWER_WORDS, max(len(text_words) // 3, 1))
    while len(text_words) - first < most and text_words[first - 1].key not in given:
        first -= 1
    return text_words[first].start
