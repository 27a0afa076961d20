"""Reduce a text to terms, so that two ways to write one thing compare as equal.

"Three" becomes "3", "USA" becomes "united states", and "portraits" has the stem of "portrait".
Number words, word endings and `equivalents.txt` are English. All else works in any script.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property
from importlib.resources import files
from typing import NamedTuple

import regex
from Stemmer import Stemmer
from text_to_num import alpha2digit

from unlearner.core.identifiers import numbers_in
from unlearner.core.text import keys, words

LONGEST_PHRASE = 8
"""In words. It bounds the search for a name, and for "SW1A 1AA" written as "SW1A1AA"."""

_ONE_AS_A_PRONOUN = regex.compile(
    r"(?i)(?<=\b(?:no|the|any|some|every|which|this|that|each) )one\b|\bone(?= (?:of|who|can)\b)"
)
_DOTTED_INITIALS = regex.compile(r"\b\p{Lu}(?:\.\p{Lu})+\b")
_GROUPED_THOUSANDS = regex.compile(r"\b\d{1,3}(?:,\d{3})+\b")
_ORDINAL_ENDING = regex.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
# `alpha2digit` gives "19 45" for "nineteen forty-five", and "3 1000000" for "3 million".
_YEAR_IN_TWO_PARTS = regex.compile(r"\b(1\d|20) (\d\d)\b")
_MULTIPLE = regex.compile(r"\b([0-9]{1,3}(?:\.[0-9]{1,3})?) (1(?:000){1,4})\b")
_BRITISH_SPELLING = regex.compile(r"(?<=\w\w\wo)u(?=r)|(?<=\w)[ao](?=e\w\w)")
_SURROGATE = regex.compile(r"\p{Cs}")
# Without a cache, which would keep words that were to be forgotten.
_STEMMER = Stemmer("english", 0)


class StemmedWord(NamedTuple):
    word: str
    """Without case and accents."""
    stem: str
    is_capitalised: bool
    is_in_capitals: bool
    follows_a_space: bool
    """Whether exactly one space separates it from the word before."""


class Equivalents(NamedTuple):
    """The contents of `equivalents.txt`. A thing's usual form is the first on its line."""

    usual: dict[tuple[str, ...], str]
    only_in_capitals: set[tuple[str, ...]]
    words_of: dict[str, set[str]]
    """For each usual form, the words of all its forms."""
    implied_by: dict[str, set[str]]
    """For each usual form, the words that imply it, as "French" implies "France"."""


class SearchedText:
    """A text, prepared once to be searched for any number of facts."""

    def __init__(self, text: str) -> None:
        self._text, self._normalised = text, _normalised(text)
        self.words = _words(text)
        """The words as they are written. `terms` has their usual forms."""
        is_unchanged = self._normalised == text
        self.terms = _in_usual_forms(self.words if is_unchanged else _words(self._normalised))
        self.vocabulary = {form for t in (*self.words, *self.terms) for form in (t.word, t.stem)}
        for term in self.terms:
            self.vocabulary |= equivalents().words_of.get(term.word, set())

    @cached_property
    def numbers(self) -> set[str]:
        return numbers_in(self._text) | numbers_in(self._normalised)

    def ends_of(self, wanted: Sequence[str]) -> list[int]:
        """Where each run of exactly these words ends, as an index in `words`."""
        if not self.vocabulary.issuperset(wanted):
            return []
        present, size = [term.word for term in self.words], len(wanted)
        return [at + size for at in range(len(present)) if present[at : at + size] == list(wanted)]

    def phrases(self, first_letter: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and joined letters of each run of words that opens with this letter."""
        for start in self._places.get(first_letter, ()):
            joined = ""
            for end, term in enumerate(self.words[start : start + LONGEST_PHRASE], start + 1):
                joined += term.word
                yield start, end, joined

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, term in enumerate(self.words):
            places[term.word[:1]].append(place)
        return places


@cache
def equivalents() -> Equivalents:
    table = Equivalents({}, set(), defaultdict(set), {})
    for line in (files(__package__) / "equivalents.txt").read_text("utf-8").splitlines():
        if not line or line.startswith("#"):
            continue
        same, _, related = line.partition("; ")
        usual = " ".join(keys(same.partition(",")[0]))
        for form in same.split(", "):
            table.usual[keys(_normalised(form))] = usual
            table.words_of[usual].update(keys(form))
            if form.isupper():
                table.only_in_capitals.add(keys(form))
        table.implied_by[usual] = {" ".join(keys(form)) for form in related.split(", ") if form}
        for form in table.implied_by[usual]:
            table.usual[tuple(form.split())] = form
    return table


def _normalised(text: str) -> str:
    text = _ONE_AS_A_PRONOUN.sub("someone", _SURROGATE.sub(" ", text))
    text = _DOTTED_INITIALS.sub(lambda initials: initials[0].replace(".", ""), text)
    text = _GROUPED_THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    if (in_digits := alpha2digit(text, "en", threshold=0)) != text:
        text = _YEAR_IN_TWO_PARTS.sub(r"\1\2", in_digits)
        text = _MULTIPLE.sub(lambda parts: str(int(Decimal(parts[1]) * int(parts[2]))), text)
    return _ORDINAL_ENDING.sub("", text)


def _stem(word: str) -> str:
    return _STEMMER.stemWord(_BRITISH_SPELLING.sub("", word))


def _words(text: str) -> list[StemmedWord]:
    terms: list[StemmedWord] = []
    previous_end = 0
    for word in words(text):
        written, stem = text[word.start : word.end], _stem(word.key)
        follows_a_space = bool(terms) and text[previous_end : word.start] == " "
        terms.append(
            StemmedWord(word.key, stem, written[0].isupper(), written.isupper(), follows_a_space)
        )
        previous_end = word.end
    return terms


def _in_usual_forms(written: list[StemmedWord]) -> list[StemmedWord]:
    """Each phrase that `equivalents.txt` lists becomes one term. The longest phrase wins."""
    table, present = equivalents(), tuple(term.word for term in written)
    terms, start = [], 0
    while start < len(written):
        term, size = written[start], 1
        for end in range(min(start + LONGEST_PHRASE, len(written)), start, -1):
            phrase = present[start:end]
            if phrase in table.usual and (
                term.is_in_capitals or phrase not in table.only_in_capitals
            ):
                usual, size = table.usual[phrase], end - start
                term = term._replace(word=usual, stem=_stem(usual))
                break
        terms.append(term)
        start += size
    return terms
