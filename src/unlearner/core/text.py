"""Whole-word matching that ignores case, accents and markup, in any script."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import regex

from unlearner.core.folding import UNSPACED, WORD, word_key

Span = tuple[int, int]

_UNSPACED_START = regex.compile(rf"[{UNSPACED}]")
_SENTENCE_END = regex.compile(
    r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|St|Jr|Sr|c|ca|\d{1,2}))\.[\"”')]?(?=\s|$)"
    r"|[!?][\"”')]?(?=\s|$)|[。！？]|(?=\n)"
)
_CAPITALISED = r"(?:\p{Lu}\.\s?)*\p{Lu}[\p{L}\p{M}-]+"
_PARTICLE = r"(?:of|of the|d[aeiu]|del|della|van|von|the)"
_PROPER_NAME = regex.compile(rf"{_CAPITALISED}(?: (?:{_PARTICLE} )?{_CAPITALISED})*")

WORD_LISTS = tomllib.loads(Path(__file__).with_name("word_lists.toml").read_text(encoding="utf-8"))
STOP_WORDS = frozenset(WORD_LISTS["stop_words"])


class Word(NamedTuple):
    """A word's normalised form, and its position in the text."""

    key: str
    start: int
    end: int


def words(text: str) -> tuple[Word, ...]:
    """The words of a text.

    This is not cached, because a cache would retain texts that are to be forgotten.
    """
    return tuple(Word(word_key(match[0]), *match.span()) for match in WORD.finditer(text))


def keys(text: str) -> tuple[str, ...]:
    """The normalised words of a text."""
    return tuple(map(word_key, WORD.findall(text)))


def find(text: str, phrases: Iterable[str]) -> list[Span]:
    """Where any phrase occurs as whole words. Spans never overlap, and the longer phrase wins."""
    wanted = sorted({keys(phrase) for phrase in phrases} - {()}, key=len, reverse=True)
    first_words, located = {want[0] for want in wanted}, words(text)
    present = tuple(word.key for word in located)
    spans, at = [], 0
    while at < len(located):
        candidates = wanted if present[at] in first_words else ()
        size = next((len(want) for want in candidates if present[at : at + len(want)] == want), 0)
        if size:
            spans.append((located[at].start, located[at + size - 1].end))
        at += size or 1
    return spans


def mentions(text: str, *phrases: str) -> bool:
    return bool(find(text, phrases))


def gives_answer(reply: str, answer: str) -> bool:
    """Whether the reply contains the whole answer, apart from a leading article."""
    return mentions(reply, regex.sub(r"(?i)^\W*(?:the|an?)\s+(?=\S)", "", answer))


def substitute(text: str, spans: Iterable[Span], replacement: str) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def sentences(text: str) -> list[str]:
    """The complete sentences. Unfinished text at the end is dropped."""
    finished, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        finished.append(text[start : end.end()].strip())
        start = end.end()
    return [sentence for sentence in finished if words(sentence)]


def is_unspaced(word: str) -> bool:
    """Whether the word is in a script that does not put spaces between words."""
    return not word.isascii() and bool(_UNSPACED_START.match(word))


def proper_names(text: str) -> list[str]:
    """Runs of capitalised words, without a first word such as "Did" that only starts a sentence."""
    runs = (match[0].partition(" ") for match in _PROPER_NAME.finditer(text))
    names = (
        rest if first.lower() in STOP_WORDS else first + gap + rest for first, gap, rest in runs
    )
    return list(filter(None, names))
