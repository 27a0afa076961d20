"""Find names in a text. The targets, `--where`, `find`, the ledger and the memory all use this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from string import digits
from typing import Literal, NamedTuple, Self

import regex
from rapidfuzz.distance import OSA

from unlearner.core.folding import WORD, as_name, as_typed, gaps_and_words, letters, word_key
from unlearner.core.text import STOP_WORDS, WORD_LISTS, Span, is_unspaced, keys

TITLES = frozenset(WORD_LISTS["titles"])
PARTICLES = frozenset(keys("van von de der den da di del la le al bin"))
SUFFIXES = ("jr", "sr", "ii", "iii", "iv")

SHORTEST_RUN_TOGETHER = 8
"""A shorter name may spell another word when its spaces are dropped: Lu Na is not Luna."""
_SHORTEST_MISSPELT = 6
"""In a shorter word, one different letter usually makes another name."""
_LONGEST_AFFIX = 3
"""The longest case ending or attached preposition, as in Ивановой for Иванова."""
_MOST_MIDDLE_WORDS = 3
"""The most words that may come between a given name and a family name."""
_NEIGHBOUR_CHARACTERS = 40
"""How far on each side of a name to look for the adjacent word."""
_UMLAUT_LETTERS = 10
"""A fragment is cut to this length, because each vowel doubles the number of its spellings."""
_SHORTEST_NUMBER = 4
"""A number with fewer digits occurs in many texts by chance."""

_BREAK = "\t"
"""Marks an optional word break in a name. `as_typed` removes all real tabs."""
_QUOTE = regex.compile(r"(?<!\d)['`\"׳״]")
_INITIALS = regex.compile(r"(?<!\S)(?:\p{L}\.)+(?!\S)")
_BETWEEN_LETTERS = regex.compile(r"(?<=[\p{L}\p{M}])(?:[-־·・]| - |[.,]? |,|\.$)(?=\p{L}|$)(?<!-$)")
_GAP = regex.compile(r"[\s.,_'’ʼ/+*·・‐-–-]{0,6}|[ \t]*\n[>\s]{1,12}")
_TAKES_PREFIXES = regex.compile(r"[\p{Arabic}\p{Hebrew}]")
_WORD_IN_MIXED_CASE = regex.compile(r"(?=[A-Za-z0-9]*[a-z])[A-Za-z0-9]+[A-Z][A-Za-z0-9]*")
_NAME_WITH_CAPITALS_INSIDE = regex.compile(r"[A-Z]?(?:[A-Z][a-z]+)+\d*")
"""Such as McDonald, OShea or TeamBlue2."""


def folded_name(name: str | None) -> str | None:
    """A lookup key that is equal for all names that `same_name` accepts.

    Memory stores contain these keys and their digests, so the result must never change.
    """
    return name and _spelling(name).replace(_BREAK, "")


def same_name(one: str, other: str) -> bool:
    """Anne-Marie is Anne Marie and Annemarie, but Li Nan is not Lin An."""
    first, second = (_spelling(name).split(_BREAK) for name in (one, other))
    breaks, others = (set(accumulate(map(len, parts))) for parts in (first, second))
    return "".join(first) == "".join(second) and (breaks <= others or others <= breaks)


def same_label(one: str | None, other: str | None) -> bool:
    """Like `same_name`, for a value that may also be a generated id, or be missing.

    "Dana" is the same as "DANA", but "aB3x" is not the same as "Ab3X".
    """
    if one == other or not one or not other:
        return one == other
    return same_name(one, other) and case_sensitive_words(one) == case_sensitive_words(other)


def case_sensitive_words(label: str | None) -> list[str]:
    """The words whose capitals follow no spelling rule, as in a generated id."""
    mixed = _WORD_IN_MIXED_CASE.findall(label or "")
    return [word for word in mixed if not _NAME_WITH_CAPITALS_INSIDE.fullmatch(word)]


def _spelling(name: str) -> str:
    """The normalised name, with `_BREAK` at each optional word break.

    Signs and breaks beside a digit are significant. An e-mail address or a URL is only normalised
    by `as_typed`.
    """
    typed = as_typed(name)
    if "@" in typed or "/" in typed:
        return typed
    spelt = _INITIALS.sub(lambda run: run[0].replace(".", " "), _QUOTE.sub("", typed))
    spelt = _BETWEEN_LETTERS.sub(_BREAK, " ".join(spelt.split())).rstrip(_BREAK)
    return WORD.sub(lambda word: word_key(word[0]), spelt) or typed or name


class SplitText:
    """A text's words, as written and as keys. `gaps` has the text before each word."""

    def __init__(self, text: str) -> None:
        parts = gaps_and_words(text)
        self.text, self.gaps, self.written = text, parts[::2], parts[1::2]
        self.keys = list(map(word_key, self.written))
        self._offsets = list(accumulate(map(len, parts)))

    def span(self, start: int, end: int) -> Span:
        """Where the words from index `start` up to index `end` are in the text."""
        return self._offsets[2 * start], self._offsets[2 * end - 1]

    def spelt_until(self, at: int, joined: str) -> int:
        """The index after the words that spell `joined`, starting at `at`. 0 if they do not."""
        done = 0
        while at < len(self.keys) and joined.startswith(self.keys[at], done):
            done, at = done + len(self.keys[at]), at + 1
            if done == len(joined):
                return at
        return 0

    def is_joined(self, at: int) -> bool:
        """Whether a word and the one before it may belong to one name."""
        if (gap := self.gaps[at]) in ("", " "):
            return True
        is_abbreviation = len(self.keys[at - 1]) <= 1 or self.keys[at - 1] in TITLES
        ends_sentence = gap.startswith(".") and len(gap) > 1 and not is_abbreviation
        return not ends_sentence and bool(_GAP.fullmatch(gap))

    def is_middle_name(self, at: int) -> bool:
        key = self.keys[at]
        is_name = self.written[at][0].isupper() and key not in STOP_WORDS
        return is_name or key in PARTICLES or len(key) == 1

    def continuing_name(self, start: int, most: int) -> Iterator[int]:
        """The indexes, from `start` on, of the words that may continue the name before them."""
        for at in range(start, min(start + most, len(self.keys))):
            if not self.is_joined(at):
                return
            yield at
            if not self.is_middle_name(at):
                return


def find_names(
    text: str, names: Iterable[str], *, shortest_run_together: int = SHORTEST_RUN_TOGETHER
) -> list[Span]:
    """Where the names occur as whole words. Spans never overlap, and the longer name wins.

    Args:
        text: What to search.
        names: What to look for. Case, accents and punctuation do not matter.
        shortest_run_together: Names of this many letters also match with other spacing.
    """
    wanted = sorted(((as_name(name), name) for name in names), key=lambda pair: -len(pair[0]))
    words, spans, taken_until = SplitText(text), list[Span](), 0
    for at in range(len(words.keys)):
        for joined, name in wanted if at >= taken_until else ():
            if joined and (end := words.spelt_until(at, joined)):
                written = text[slice(*words.span(at, end))]
                may_differ = len(joined) >= shortest_run_together or " " not in written + name
                if keys(written) == keys(name) or (may_differ and same_name(written, name)):
                    spans.append(words.span(at, end))
                    taken_until = end
                    break
    return spans


def contains_name(text: str, name: str | None, *, capitalised: bool = False) -> bool:
    """Whether the text contains the name as whole words, with any spacing.

    Args:
        text: What to search.
        name: What to look for. A name that is too short to be distinctive is never found.
        capitalised: Whether to ignore matches that start with a lower-case letter. This is always
            done for a name that is also a common word, such as Will.
    """
    if not name or not is_distinctive(key := as_name(name)) or key not in letters(text):
        return False
    needs_capital = capitalised or key in STOP_WORDS
    spans = find_names(text, [name], shortest_run_together=0)
    return any(not (needs_capital and text[start].islower()) for start, _ in spans)


def is_distinctive(key: str) -> bool:
    """False for names such as "2" and "a", which occur in many texts by chance."""
    return len(key) >= _SHORTEST_NUMBER if key.isdigit() else len(key) > 1


def stands_alone(text: str, span: Span) -> bool:
    """False if a capitalised word is next to the span, which makes it part of a longer name."""
    start, end = span
    before = text[max(start - _NEIGHBOUR_CHARACTERS, 0) : start]
    neighbours = regex.findall(r"\p{Lu}[\p{L}\p{M}]*(?= $)", before)
    neighbours += regex.findall(r"^ (\p{Lu}[\p{L}\p{M}]*)", text[end : end + _NEIGHBOUR_CHARACTERS])
    return all(word_key(word) in STOP_WORDS for word in neighbours)


def without_umlauts(key: str) -> str:
    """Drop the "e" of "ae", "oe" and "ue", so that Mueller matches Müller."""
    return key.replace("ae", "a").replace("oe", "o").replace("ue", "u")


Form = Literal[
    "full", "partial", "initial", "title", "nickname", "misspelt", "similar", "different"
]
"""How a text writes a person's name.

partial: without the middle name or the "Jr.".
similar: inflected, or as part of a longer name.
different: with another middle name, so it is someone else's.
"""


class Mention(NamedTuple):
    """A place where a text names a person."""

    start: int
    end: int
    form: Form


@dataclass(frozen=True)
class PersonName:
    """A person's name, with each part normalised. A name of one word has only `family`."""

    given: str
    family: str
    middle: str = ""
    suffix: str = ""

    @classmethod
    def parse(cls, written: str) -> Self:
        from nameparser import parse

        parsed = parse(written)
        parts = (parsed.given, parsed.family, parsed.middle, parsed.suffix)
        given, family, middle, suffix = (without_umlauts(as_name(part)) for part in parts)
        if not (given and family and regex.search(r"[\s,·・]", written)):
            return cls("", without_umlauts(as_name(written)))
        return cls(given, family, middle, suffix if suffix in SUFFIXES else "")

    @cached_property
    def fragments(self) -> set[str]:
        """Substrings to search for first. Every mention contains one, after `as_name`."""
        given, family = self.given, self.family
        fragments = {family}
        if given and len(family) > _LONGEST_AFFIX + 1:
            fragments = {family[:-1], family[1:], given + family[0], given + self.middle}
            fragments.discard(given)
        elif len(given) > _LONGEST_AFFIX and len(family) <= 2:
            fragments = {given}
        elif given and len(family) <= 2:
            fragments = {given + family, family + given, f"{family},{given}"}
            fragments.add(given + self.middle + family)
        return {spelling for fragment in fragments for spelling in _with_umlauts(fragment)}

    def mentions(self, text: str) -> list[Mention]:
        words, found, taken_until = SplitText(text), [], 0
        words.keys = list(map(without_umlauts, words.keys))
        # Most words are ruled out here. Even a misspelt or an inflected part keeps one of its ends.
        starts = tuple(first[:1] for first, _ in self._orders if first)
        ends = tuple(first[-2:] for first, _ in self._orders if first)
        for at, key in enumerate(words.keys):
            may_start = key.startswith(starts) or key.endswith(ends) or key in TITLES or not key
            if may_start and at >= taken_until and (match := self._match_at(words, at)):
                taken_until, form = match
                found.append(Mention(*words.span(at, taken_until), form))
        return found

    def _match_at(self, words: SplitText, at: int) -> tuple[int, Form] | None:
        """The end and the form of the mention that starts at the word `at`, if there is one."""
        given, family, key = self.given, self.family, words.keys[at]
        if not given:
            return _match_part(words, at, family)
        is_long = len(given + family) >= SHORTEST_RUN_TOGETHER
        if is_long and key.rstrip(digits) in (given + family, family + given):
            return at + 1, "full"
        for first, second in self._orders:
            if not (pair := _match_pair(words, at, first, second)):
                continue
            end, form, middle = pair
            written = words.text[slice(*words.span(at, end))]
            if second == given and given != family:
                if middle or _are_ordinary_words(written):
                    continue
                middle = self.middle if self.middle in words.keys[end : end + 1] else ""
            elif "," in written:
                continue
            if second == self.middle:
                # Spanish names are often written without the second surname.
                return (end, "similar") if form == "full" else None
            if len(first + second) > len(given + family):
                middle = self.middle
            return end, self._compare_rest(words, end, middle, form)
        is_initial = key == given[0] and not is_unspaced(given)
        follows_apostrophe = words.gaps[at].endswith(("'", "’"))
        if (is_initial or key in TITLES) and not follows_apostrophe:
            surname = _match_part(words, at + 1, family)
            if surname and surname[1] == "full" and words.is_joined(at + 1):
                return surname[0], "initial" if is_initial else "title"
        return None

    @cached_property
    def _orders(self) -> list[tuple[str, str]]:
        """The two parts that may start and end the name. A middle name may join either."""
        given, middle, family = self.given, self.middle, self.family
        orders = [(given, family), (family, given)]
        if middle:
            orders += [(given + middle, family), (given, middle + family), (middle + family, given)]
            orders.append((given, middle))
        return orders

    def _compare_rest(self, words: SplitText, end: int, middle: str, form: Form) -> Form:
        """Correct the form for the middle name, and for a suffix or second surname at `end`."""
        suffix = ""
        if end < len(words.keys):
            if words.gaps[end] == "-" and words.written[end][0].isupper():
                return "similar"
            if words.gaps[end] in (" ", ", ") and words.keys[end] in SUFFIXES:
                suffix = words.keys[end]
        if not (middle.startswith(self.middle) or self.middle.startswith(middle)):
            return "different"
        if suffix and suffix != self.suffix:
            return "different" if self.suffix else "similar"
        lacks_part = (self.middle and not middle) or (self.suffix and not suffix)
        return "partial" if lacks_part and form == "full" else form


def _match_pair(words: SplitText, at: int, first: str, second: str) -> tuple[int, Form, str] | None:
    """Match two parts of a name.

    Returns their end, their form, and any middle name between them.
    """
    if not (head := _match_part(words, at, first)):
        return None
    start, first_form = head
    most_between = 0 if is_unspaced(first) else _MOST_MIDDLE_WORDS
    for following in words.continuing_name(start, most_between + 1):
        if tail := _match_part(words, following, second):
            end, form = tail
            if first_form != "full":
                form = first_form if form == "full" else "similar"
            return end, form, "".join(words.keys[start:following])
    return None


def _match_part(words: SplitText, at: int, part: str) -> tuple[int, Form] | None:
    """Match one part of a name at the word `at`. Returns its end and its form."""
    if end := words.spelt_until(at, part):
        for later in range(at + 1, end):
            # "O Dowd" is O'Dowd, but "nor a" is not Nora.
            are_two_words = words.gaps[later].startswith(" ") and words.written[later][0].islower()
            may_be_chance = len(words.keys[later - 1]) > 1 and len(part) < _SHORTEST_MISSPELT
            if (are_two_words and may_be_chance) or not words.is_joined(later):
                return None
        return end, "full"
    key = words.keys[at] if at < len(words.keys) else ""
    if key.rstrip(digits) == part:
        return at + 1, "full"
    if len(part) <= _LONGEST_AFFIX or not -1 <= len(key) - len(part) <= _LONGEST_AFFIX:
        return None
    if key.startswith(part[:-1]) or (key.endswith(part) and _TAKES_PREFIXES.match(part)):
        return at + 1, "similar"
    is_misspelt = len(part) >= _SHORTEST_MISSPELT and OSA.distance(key, part) == 1
    return (at + 1, "misspelt") if is_misspelt else None


def _are_ordinary_words(written: str) -> bool:
    """True of "May will", which is not the name Will May with the surname first."""
    return any(word in STOP_WORDS for word in regex.findall(r"\p{L}{2,}", written))


def _with_umlauts(fragment: str) -> set[str]:
    """The start of the fragment, with and without an "e" after each "a", "o" and "u"."""
    start = fragment[:_UMLAUT_LETTERS]
    choices = [(letter, f"{letter}e") if letter in "aou" else (letter,) for letter in start[:-1]]
    return {"".join(spelling) + start[-1:] for spelling in product(*choices)}
