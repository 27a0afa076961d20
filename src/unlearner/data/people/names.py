"""Where a text names one person, in any spelling, and whom else it names."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

import regex
from rapidfuzz.distance import OSA

from unlearner.core.folding import as_name, letters, with_plain_spaces
from unlearner.core.text import STOP_WORDS, Span, Word, keys, words

_TITLES = {"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "herr", "frau", "mme"}
_PARTICLES = {"van", "von", "de", "der", "den", "da", "di", "del", "la", "le", "al", "bin"}
_SHORTEST_MISSPELT, _MOST_WORDS = 6, 6
_UMLAUT = regex.compile(r"(?<=[aou])e")
_WITHIN_A_NAME = regex.compile(r"[\s.,_'’‐-–-]{0,3}")
_CAPITALISED = r"\p{Lu}[\p{L}\p{M}]*(?:['’-]\p{Lu}?\p{L}{2,})*"
_RUN = regex.compile(rf"\b{_CAPITALISED}(?:\.? (?:(?:{'|'.join(_PARTICLES)}) )*{_CAPITALISED})+")
_PERSON_BEFORE = regex.compile(r"(?i)\b(?:customer|name|client|patient|dear|hello|hi)\W{1,3}$")
_PERSON_AFTER = regex.compile(r"['’]s\b| ?[(<]\S+@| (?:lives?|called|got|ordered|wrote|referred)\b")
_NO_CUSTOMER_BEFORE = regex.compile(
    r"(?i)\b(?:agent|regards|sincerely|cheers|signed|handled by|assigned to|in)\W{1,4}$"
)
_NO_NAME = frozenset(
    keys("""support team ltd inc mail delivery service services order customer street road station
    card note ticket monday tuesday wednesday thursday friday saturday sunday hi hello dear thanks
    contact call ask tell agent""")
)
_COMMON = (STOP_WORDS | _NO_NAME | _TITLES) - {"will"}


class Mention(NamedTuple):
    start: int
    end: int
    form: Literal["full", "initial", "title", "misspelt"]


def name_key(parts: Sequence[str]) -> str:
    """The first and the last of a name's words, in either order."""
    return " ".join(sorted({_plain(parts[0]), _plain(parts[-1])}))


def name_keys(text: str) -> Iterator[str]:
    """Of every run of words that could be a name, for comparing with digests."""
    placed = words(text)
    for at, first in enumerate(placed):
        yield _plain(first.key)
        for end in range(at + 1, min(at + 4, len(placed))):
            if not _is_joined(text, placed[end - 1], placed[end]):
                break
            yield name_key([first.key, placed[end].key])
            if not _is_middle(text, placed[end]):
                break


class Name:
    def __init__(self, written: str) -> None:
        surname, comma, given = written.partition(",")
        self.written = f"{given.strip()} {surname}" if comma else written
        parts = [key for key in keys(self.written) if key not in _TITLES] or list(keys(written))
        self.parts = [_plain(part) for part in parts]
        self.first, self.last = self.parts[0], self.parts[-1]
        self._whole = {"".join(self.parts), "".join(self.parts[1:] + self.parts[:1])}
        self._whole |= {"".join(self.parts[-1:] + self.parts[:-1]), self.first + self.last}

    def may_be_in(self, row_letters: str) -> bool:
        plain = _plain(row_letters)
        return self.first in plain or self.last in plain

    def mentions(self, text: str) -> list[Mention]:
        placed, mentions = words(text), list[Mention]()
        for at, word in enumerate(placed):
            is_free = not mentions or word.start >= mentions[-1].end
            if is_free and (mention := self._from(text, placed[at : at + _MOST_WORDS])):
                mentions.append(mention)
        return mentions

    def is_rival(self, other: str, form: str) -> bool:
        """Whether a short form of this name could as well stand for the other."""
        own = [_plain(key) for key in keys(other)]
        return own[-1] == self.last and (form == "title" or own[0][0] == self.first[0])

    def _from(self, text: str, placed: Sequence[Word]) -> Mention | None:
        run = list(placed[:1])
        for word in placed[1:]:
            if not _is_joined(text, run[-1], word):
                break
            run.append(word)
        said, start = [_plain(word.key) for word in run], run[0].start
        for count, word in enumerate(run, 1):
            is_whole = "".join(said[:count]).rstrip("0123456789") in self._whole
            is_ends = count > 2 and (said[0], said[count - 1]) == (self.first, self.last)
            is_plain = "," not in text[start : word.end]
            has_middle = (
                is_ends and is_plain and all(_is_middle(text, w) for w in run[1 : count - 1])
            )
            if is_whole or has_middle:
                is_list = not is_plain and _follows_a_name(text, start)
                return None if is_list else Mention(start, word.end, "full")
        if len(run) < 2 or len(self.parts) < 2:
            return None
        if said[1] == self.last and (said[0] in _TITLES or said[0] == self.first[0]):
            form: Literal["title", "initial"] = "title" if said[0] in _TITLES else "initial"
            return (
                None if text[start - 1 : start] in ("'", "’") else Mention(start, run[1].end, form)
            )
        is_long = len(self.last) >= _SHORTEST_MISSPELT
        if said[0] == self.first and is_long and OSA.distance(said[1], self.last) == 1:
            return Mention(start, run[1].end, "misspelt")
        return None


def people_in(text: str, taken: Iterable[Span] = (), surnames: Sequence[str] = ()) -> list[Span]:
    """Full names, outside the `taken` spans. A town after a street, or a signature, is none."""
    masked = list(with_plain_spaces(text))
    for start, end in taken:
        masked[start:end] = "\0" * (end - start)
    rest, spans = "".join(masked), []
    for run in _RUN.finditer(rest):
        for part in _named_parts(run[0]):
            start, end = run.start() + part[0].start, run.start() + part[-1].end
            before = rest[max(start - 20, 0) : start]
            if before.endswith("\0, ") or _NO_CUSTOMER_BEFORE.search(before):
                continue
            is_cued = _PERSON_BEFORE.search(before) or _PERSON_AFTER.match(rest, end)
            known = [word for word in part[:-1] if word.key in _given_names()]
            if known or is_cued or _plain(part[-1].key) in surnames:
                spans.append((run.start() + (known or part[-2:])[0].start, end))
    return spans


def _named_parts(run: str) -> Iterator[list[Word]]:
    part: list[Word] = []
    for word in (*words(run), None):
        is_common = word and word.key in _COMMON
        ends_sentence = word and part and len(part[-1].key) > 1 and run[part[-1].end] == "."
        if not word or is_common or ends_sentence:
            if sum(len(own.key) > 1 for own in part) > 1:
                yield part
            part = []
        if word and not is_common:
            part.append(word)


@cache
def _given_names() -> frozenset[str]:
    """Faker's lists, for all its countries."""
    from faker.providers import person

    names: set[str] = set()
    for locale in pkgutil.iter_modules(person.__path__):
        provider = importlib.import_module(f"{person.__name__}.{locale.name}").Provider
        for listing in ("first_names", "first_romanized_names"):
            with suppress(TypeError):
                names.update(map(letters, getattr(provider, listing, ())))
    return frozenset(names)


def same_person(name: str) -> str:
    return name_key(keys(name)) if as_name(name) else ""


def _plain(key: str) -> str:
    """Müller is also written Mueller."""
    return _UMLAUT.sub("", key) if "e" in key else key


def _is_joined(text: str, first: Word, second: Word) -> bool:
    gap = text[first.end : second.start]
    ends_sentence = gap.startswith(". ") and len(first.key) > 1 and first.key not in _TITLES
    return not ends_sentence and bool(_WITHIN_A_NAME.fullmatch(gap))


def _is_middle(text: str, word: Word) -> bool:
    is_name = text[word.start].isupper() and word.key not in STOP_WORDS
    return is_name or len(word.key) == 1 or word.key in _PARTICLES


def _follows_a_name(text: str, start: int) -> bool:
    """As in "Piotr Kowalczyk, Marta Nowak"."""
    before = words(text[max(start - 30, 0) : start])
    return (
        bool(before)
        and text[start - 1] == " " != text[start - 2]
        and (text[start - 2].isalpha() and before[-1].key in _given_names())
    )
