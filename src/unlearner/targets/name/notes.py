"""Have the model write passages about a subject, and find the facts in what it says."""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice

import regex

from unlearner.core.text import STOP_WORDS, Span, keys, sentences, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.targets.name.questions import OPENINGS, REQUESTS
from unlearner.targets.writer import Writer

_PRONOUN = regex.compile(r"^(?:(His|Her|Its)|He|She|It)\b")
_LIST_MARKUP = regex.compile(r"(?m)^\s*(?:\d+\.|[-*]) +(?:[^:\n]{1,30}:\** +)?|\*\*")
_SENTENCE_WORDS = range(4, 45)
_MOST_FACTS = 4


def write_passages(
    writer: Writer, subjects: Sequence[Subject], each: int, max_tokens: int
) -> list[Example]:
    requests = [
        Example(
            writer.random.choice(REQUESTS).format(subject.label),
            prefill=_sentence_case(opening.format(subject.name)),
        )
        for subject in subjects
        for opening in islice(cycle(OPENINGS[subject.kind]), each)
    ]
    replies = writer.write(requests, max_tokens, temperature=0.6)
    return [Example(r.prompt, r.prefill + said) for r, said in zip(requests, replies, strict=True)]


def statements(subject: Subject, passages: Iterable[str]) -> list[str]:
    """The sentences that name the subject, once an opening pronoun is spelt out."""
    name = _sentence_case(subject.name)
    spelt_out = (
        _PRONOUN.sub(lambda match: f"{name}'s" if match[1] else name, sentence)
        for passage in passages
        for sentence in sentences(f"{_LIST_MARKUP.sub('', passage)}\n")
    )
    return distinct(
        text for text in spelt_out if len(words(text)) in _SENTENCE_WORDS and subject.find(text)
    )


def facts_in(text: str, given: str) -> tuple[Span, ...]:
    """The words that `text` adds to `given`: its names and numbers, or else any."""
    known = {*keys(given), *STOP_WORDS}
    new = {w.key: (w.start, w.end) for w in words(text)[::-1] if w.key not in known}
    spans = sorted(new.values())
    named = [(start, end) for start, end in spans if not text[start].islower()]
    return tuple((named or spans)[:_MOST_FACTS])


def distinct(texts: Iterable[str]) -> list[str]:
    first: dict[tuple[str, ...], str] = {}
    for text in texts:
        first.setdefault(keys(text), text)
    return list(first.values())


def _sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]
