"""Recognise the names of people in general, who are not the ones being searched for."""

import importlib
import pkgutil
from contextlib import suppress
from functools import cache

import regex

from unlearner.core.folding import with_plain_spaces, word_key
from unlearner.core.identifiers import STREET_ABBREVIATIONS
from unlearner.core.names import PARTICLES, SUFFIXES, TITLES, without_umlauts
from unlearner.core.text import STOP_WORDS, WORD_LISTS, Span, keys

_WORD = r"\p{Lu}[\p{L}\p{M}]*(?:['’-]\p{Lu}?\p{L}{2,})*"
_BETWEEN_WORDS = rf"(?:(?<=\b\p{{Lu}})\.)? (?:(?:{'|'.join(PARTICLES)}) )*"
_CAPITALISED_RUN = regex.compile(rf"\b(?P<word>{_WORD})(?:{_BETWEEN_WORDS}(?P<word>{_WORD}))+\b")
_LOWER_CASE_PAIR = regex.compile(r"\b([a-z]{3,}) (?=([a-z]{3,})\b)")
_ENGLISH = ("en_US", "en_GB")
_NOT_A_NAME = (STOP_WORDS - {"will"}).union(
    TITLES, SUFFIXES, STREET_ABBREVIATIONS.values(), WORD_LISTS["not_names"]
)


def find_people(text: str) -> list[Span]:
    """Where a known given name is followed by a capitalised word or a common surname."""
    text, spans = with_plain_spaces(text), list[Span]()
    if " " not in text:
        return spans
    for run in _CAPITALISED_RUN.finditer(text):
        name: list[Span] = []
        for span in [*run.spans("word"), (0, 0)]:
            key = word_key(text[slice(*span)])
            if key and key not in _NOT_A_NAME:
                if name or key.partition("-")[0] in known_names("first"):
                    name.append(span)
                continue
            is_place = key in STREET_ABBREVIATIONS.values() or _ends_in_place(text, name)
            if len(name) > 1 and name[-1][1] - name[-1][0] > 1 and not is_place:
                spans.append((name[0][0], name[-1][1]))
            name = []
    # People often type their names in lower case. Longer lists would match ordinary words.
    given, family = known_names("first", _ENGLISH), known_names("last", _ENGLISH)
    for pair in _LOWER_CASE_PAIR.finditer(text):
        if pair[1] in given and pair[2] in family and not {pair[1], pair[2]} & STOP_WORDS:
            spans.append((pair.start(), pair.end(2)))
    return sorted(spans)


def _ends_in_place(text: str, name: list[Span]) -> bool:
    last = text[slice(*name[-1])].lower() if name else ""
    return last in WORD_LISTS["places"] and last not in known_names("last", _ENGLISH)


def person_key(name: str) -> str:
    """A key for a person: the first and last word of the name, in either order."""
    parts = [key for key in keys(name) if key not in TITLES and key not in SUFFIXES] or [""]
    if not name.isascii() and len(name.split()) == 1:
        return "".join(parts)
    return " ".join(sorted({without_umlauts(parts[0]), without_umlauts(parts[-1])}))


@cache
def known_names(part: str, locales: tuple[str, ...] = ()) -> frozenset[str]:
    """Faker's "first" or "last" names, normalised, for some locales or for all."""
    from faker.providers import person

    names: set[str] = set()
    for own in locales or [m.name for m in pkgutil.iter_modules(person.__path__)]:
        provider = importlib.import_module(f"{person.__name__}.{own}").Provider
        for listing in (f"{part}_names", f"{part}_romanized_names"):
            # In some locales the list is a property, which cannot be read from the class.
            with suppress(TypeError):
                names.update(getattr(provider, listing, ()))
    return frozenset(word_key("\n".join(names)).split("\n")) - {""}
