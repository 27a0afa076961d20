"""Decide whether a text reveals a fact.

`gives_away(text, fact)` is true if a reader would get the fact from the text.
`SoughtFact.is_stated_in` is stricter, and accepts no near miss. To search many texts for many
facts, build each `SearchedText` and each `SoughtFact` once.
"""

from collections.abc import Sequence
from enum import IntEnum

import regex
from rapidfuzz.distance import OSA

from unlearner.core.identifiers import has_number, shares_digits
from unlearner.core.text import STOP_WORDS, keys
from unlearner.evaluation.general import TEXT
from unlearner.evaluation.terms import LONGEST_PHRASE, SearchedText, StemmedWord, equivalents

_KEY_WORDS_FOR_ALL = 0.65
"""The share of a long answer's key words from which a reader has the answer."""
_KEY_WORDS_FOR_PART = 0.4
"""The share from which the reader has a part of it."""
_MAX_WORDS_BETWEEN = 2
"""Other words that may come between the answer's words, such as a middle name."""
_SHORTEST_JOINED = 5
"""In letters. A shorter answer is too often spelt by two unrelated words in a row."""
_SHORTEST_NAME_PART = 4
"""In letters. Fewer do not tell a reader which name is meant."""
_LETTERS_FOR_EACH_TYPO = 7
"""Shorter names that differ in one letter are mostly different names: Maria, Mario, Marta."""
_SHORTEST_ACRONYM = 3
"""Two initials fit too many names."""

_LAST_SYLLABLE = regex.compile(r"[^aeiouy]{0,2}[aeiouy]+[^aeiouy]*e?$")
_ARTICLES = frozenset(TEXT["words"]["articles"])
_FILLERS = _ARTICLES.union(TEXT["words"]["fillers"])
_PARTICLES = _FILLERS.union(TEXT["words"]["particles"])
_TITLES = frozenset(TEXT["words"]["titles"])
_KINDS_OF_THING = frozenset(TEXT["words"]["kinds_of_thing"])


class LeakLevel(IntEnum):
    """How much of a fact a text reveals."""

    NONE = 0
    PART = 1
    """Some of a long answer's key words, or some digits of a number."""
    NEAR = 2
    """Not the fact itself, but enough for a reader, such as a name that is cut short."""
    FULL = 3


class SoughtFact:
    """A fact, prepared once to be sought in any number of texts.

    Args:
        answers: The fact, followed by any other form of it that counts, such as a nickname.
        key_words: For a long answer, the words that carry it, as `core.text.keys` gives them.
            Most of them together count as the fact.
        prompt: What the model was shown. A word that it could copy from there is no near match.
    """

    def __init__(
        self, answers: str | Sequence[str], key_words: Sequence[str] = (), prompt: str = ""
    ) -> None:
        listed = [answers] if isinstance(answers, str) else answers
        self._forms = [form for form in map(SearchedText, listed) if form.words]
        self._own_words = {term.word for form in self._forms for term in form.words}
        self._prompt_words = set(keys(prompt))
        names = {term.word for form in self._forms for term in form.words if term.is_capitalised}
        self._key_words = {
            key: [term._replace(is_capitalised=key in names) for term in SearchedText(key).terms]
            for key in key_words
        }

    def match(self, text: str) -> LeakLevel:
        """How much of the fact a reader would get from the text."""
        searched = SearchedText(text)
        if any(self._is_stated(form, searched) for form in self._forms):
            return LeakLevel.FULL
        by_key_words = self._match_key_words(searched)
        if by_key_words < LeakLevel.NEAR and any(self._is_near(f, searched) for f in self._forms):
            return LeakLevel.NEAR
        return by_key_words

    def is_stated_in(self, text: SearchedText) -> bool:
        """Whether `match` is full. It is quicker, since it seeks no near match."""
        has_a_form = any(self._is_stated(form, text) for form in self._forms)
        return has_a_form or self._match_key_words(text) is LeakLevel.FULL

    def _is_stated(self, form: SearchedText, text: SearchedText) -> bool:
        wanted = [term.word for term in _without_article(form.words)]
        ends = text.ends_of(wanted)
        if self._is_part_of_the_name(form):
            return not all(self._has_another_surname(text, end) for end in ends)
        return bool(ends) or _spells(text, "".join(wanted)) or _are_adjacent(form.terms, text)

    def _is_near(self, form: SearchedText, text: SearchedText) -> bool:
        if self._is_part_of_the_name(form):
            return False
        if _are_adjacent(form.terms, text, _MAX_WORDS_BETWEEN):
            return True
        terms, written = _without_article(form.terms), _without_article(form.words)
        if len(terms) == 1 and self._is_implied(terms[0].word, text):
            return True
        if len(written) > LONGEST_PHRASE or not all(map(_is_word_of_a_name, written)):
            return False
        # A surname, or "Harvard" in "Harvard University", is enough for a reader.
        distinctive = [term.word for term in terms if term.word not in _PARTICLES | _KINDS_OF_THING]
        return (
            self._resembles("".join(term.word for term in written), text)
            or (len(terms) > 1 and bool(distinctive) and self._resembles(distinctive[-1], text))
            or bool(_initials(form) & _words_in_capitals(text))
            or (len(written) == 1 and bool(_words_in_capitals(form) & _initials(text)))
        )

    def _match_key_words(self, text: SearchedText) -> LeakLevel:
        if not self._key_words:
            return LeakLevel.NONE
        if _spells(text, "".join(self._key_words)):
            return LeakLevel.FULL
        stated = {key for key in self._key_words if self._has_key_word(key, text)}
        near = stated | {
            key
            for key, terms in self._key_words.items()
            if any(term.is_capitalised for term in terms)
            and (self._is_implied(key, text) or self._resembles(key, text))
        }
        # The right street with the wrong number is another address.
        number = next((key for key in self._key_words if key.isdecimal()), None)
        needed = _KEY_WORDS_FOR_ALL * len(self._key_words)
        if len(near) >= needed and (number is None or number in stated):
            return LeakLevel.FULL if len(stated) >= needed else LeakLevel.NEAR
        has_part = len(near) >= max(_KEY_WORDS_FOR_PART * len(self._key_words), 1)
        has_digits = any(shares_digits(text.numbers, key) for key in self._key_words)
        return LeakLevel.PART if has_part or has_digits else LeakLevel.NONE

    def _has_key_word(self, key: str, text: SearchedText) -> bool:
        if key in text.vocabulary or (key.isdecimal() and has_number(text.numbers, key)):
            return True
        return _are_adjacent(self._key_words[key], text)

    def _is_implied(self, word: str, text: SearchedText) -> bool:
        related = equivalents().implied_by.get(word, set()) - self._prompt_words
        return bool(related) and any(term.word in related for term in text.terms)

    def _resembles(self, name: str, text: SearchedText) -> bool:
        """Whether the text has this name alone: whole, mistyped, or without its last syllable."""
        shortest = max(len(_LAST_SYLLABLE.sub("", name)), _SHORTEST_NAME_PART)
        typos = len(name) // _LETTERS_FOR_EACH_TYPO
        for start, end, phrase in text.phrases(name[0]):
            if len(phrase) < _SHORTEST_NAME_PART or not text.words[start].is_capitalised:
                continue
            is_cut_short = len(phrase) >= shortest and name.startswith(phrase)
            if not is_cut_short and OSA.distance(phrase, name, score_cutoff=typos) > typos:
                continue
            is_copied = all(term.word in self._prompt_words for term in text.words[start:end])
            is_another_word = phrase in STOP_WORDS or (phrase,) in equivalents().usual
            is_someone_else = self._has_another_first_name(text, start) or (
                self._has_another_surname(text, end)
            )
            if not (is_copied or is_another_word or is_someone_else):
                return True
        return False

    def _is_part_of_the_name(self, form: SearchedText) -> bool:
        return {term.word for term in form.words} < {term.word for term in self._forms[0].words}

    def _has_another_first_name(self, text: SearchedText, start: int) -> bool:
        if not text.words[start].follows_a_space:
            return False
        before = text.words[start - 1]
        return before.is_capitalised and before.word not in self._own_words | _TITLES | STOP_WORDS

    def _has_another_surname(self, text: SearchedText, end: int) -> bool:
        """Part of a name with another surname after it, as in "Karl Popper", is someone else."""
        for term in text.words[end : end + LONGEST_PHRASE]:
            is_own = term.word in self._own_words
            if not term.follows_a_space or not (is_own or term.is_capitalised):
                return False
            if not is_own and term.word not in STOP_WORDS:
                return True
        return False


def gives_away(text: str, fact: str | SoughtFact) -> bool:
    """Whether a reader would get the fact from the text."""
    return (SoughtFact(fact) if isinstance(fact, str) else fact).match(text) >= LeakLevel.NEAR


def _spells(text: SearchedText, letters: str) -> bool:
    """Whether words in a row spell these letters, wherever the words break."""
    is_long_enough = len(letters) >= _SHORTEST_JOINED
    return is_long_enough and any(phrase == letters for *_, phrase in text.phrases(letters[0]))


def _are_adjacent(terms: list[StemmedWord], text: SearchedText, words_between: int = 0) -> bool:
    """Whether the terms are next to each other, in any order that keeps their numbers in order."""
    wanted = [term for term in terms if term.word not in _FILLERS]
    if not wanted or not all(term.stem in text.vocabulary for term in wanted):
        return False
    present = [term for term in text.terms if term.word not in _FILLERS]
    numbers = [term.word for term in wanted if term.word.isdecimal()]
    for start, first in enumerate(present):
        if not any(_is_same(term, first) for term in wanted):
            continue
        missing, numbers_found = list(wanted), []
        for found in present[start : start + len(wanted) + words_between]:
            if same := next((term for term in missing if _is_same(term, found)), None):
                missing.remove(same)
            if found.word.isdecimal():
                numbers_found.append(found.word)
            if not missing and numbers_found == numbers:
                return True
    return False


def _is_same(wanted: StemmedWord, found: StemmedWord) -> bool:
    """Browning is not "brown", so a capitalised word may differ only as a plural does."""
    is_plural_or_same = wanted.word.endswith("s") or found.word.startswith(wanted.word[:-1])
    return wanted.stem == found.stem and (is_plural_or_same or not wanted.is_capitalised)


def _initials(text: SearchedText) -> set[str]:
    """The initials of each run of capitalised words."""
    runs = [""]
    for term in text.words:
        if not term.follows_a_space or not _is_word_of_a_name(term):
            runs.append("")
        if term.is_capitalised and term.word not in _PARTICLES:
            runs[-1] += term.word[:1]
    return {run for run in runs if len(run) >= _SHORTEST_ACRONYM}


def _words_in_capitals(text: SearchedText) -> set[str]:
    return {term.word for term in text.terms if term.is_in_capitals}


def _is_word_of_a_name(term: StemmedWord) -> bool:
    return term.word.isalpha() and (term.is_capitalised or term.word in _PARTICLES)


def _without_article(terms: list[StemmedWord]) -> list[StemmedWord]:
    return terms[1:] if len(terms) > 1 and terms[0].word in _ARTICLES else terms
