"""Find names in a text. The targets, `--where`, `find`, the ledger and the memory all use this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, product
from string import digits
from typing import Literal, NamedTuple, Self

import regex
from rapidfuzz.distance import OSA

from unlearner.core.folding import WORD, as_name, as_typed, letters, word_key
from unlearner.core.text import STOP_WORDS, Span, Word, is_unspaced, keys, words

TITLES = frozenset(keys("mr mrs ms miss mx dr prof herr frau mme sra pan pani"))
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
_UMLAUT = regex.compile(r"(?<=[aou])e")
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
    located, spans = words(text), list[Span]()
    for at, word in enumerate(located):
        for joined, name in wanted if not spans or word.start >= spans[-1][1] else ():
            if joined and (end := _spelt_until(located, at, joined)):
                written = text[word.start : located[end - 1].end]
                may_differ = len(joined) >= shortest_run_together or " " not in written + name
                if keys(written) == keys(name) or (may_differ and same_name(written, name)):
                    spans.append((word.start, located[end - 1].end))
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
    return _UMLAUT.sub("", key) if "e" in key else key


def are_joined(text: str, first: Word, second: Word) -> bool:
    """Whether two words may belong to one name."""
    gap = text[first.end : second.start]
    is_abbreviation = len(first.key) <= 1 or first.key in TITLES
    ends_sentence = gap.startswith(".") and len(gap) > 1 and not is_abbreviation
    return gap in ("", " ") or (not ends_sentence and bool(_GAP.fullmatch(gap)))


def is_middle_name(text: str, word: Word) -> bool:
    is_name = text[word.start].isupper() and word.key not in STOP_WORDS
    return is_name or word.key in PARTICLES or len(word.key) == 1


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
        located = [Word(without_umlauts(key), start, end) for key, start, end in words(text)]
        found: list[Mention] = []
        for at, word in enumerate(located):
            is_free = not found or word.start >= found[-1].end
            if is_free and (mention := self._mention_at(text, located, at)):
                found.append(mention)
        return found

    def _mention_at(self, text: str, located: Sequence[Word], at: int) -> Mention | None:
        """The mention that starts at the word with index `at`, if there is one."""
        given, family, word = self.given, self.family, located[at]

        def mention(end: int, form: Form) -> Mention:
            return Mention(word.start, located[end - 1].end, form)

        if not given:
            return mention(*whole) if (whole := _match_part(text, located, at, family)) else None
        is_long = len(given + family) >= SHORTEST_RUN_TOGETHER
        if is_long and word.key.rstrip(digits) in (given + family, family + given):
            return mention(at + 1, "full")
        for first, second in self._orders:
            if not (pair := _match_pair(text, located, at, first, second)):
                continue
            end, form, middle = pair
            written = text[word.start : located[end - 1].end]
            if second == given and given != family:
                if middle or _are_ordinary_words(written):
                    continue
                middle = "".join(w.key for w in located[end : end + 1] if w.key == self.middle)
            elif "," in written:
                continue
            if second == self.middle:
                # Spanish names are often written without the second surname.
                return mention(end, "similar") if form == "full" else None
            if len(first + second) > len(given + family):
                middle = self.middle
            return mention(end, self._compare_rest(text, located, end, middle, form))
        is_initial = word.key == given[0] and not is_unspaced(given)
        follows_apostrophe = text.endswith(("'", "’"), 0, word.start)
        if (is_initial or word.key in TITLES) and not follows_apostrophe:
            surname = _match_part(text, located, at + 1, family)
            if surname and surname[1] == "full" and are_joined(text, word, located[at + 1]):
                return mention(surname[0], "initial" if is_initial else "title")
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

    def _compare_rest(
        self, text: str, located: Sequence[Word], end: int, middle: str, form: Form
    ) -> Form:
        """Correct the form for the middle name, and for a suffix or second surname at `end`."""
        suffix = ""
        if end < len(located):
            gap, following = text[located[end - 1].end : located[end].start], located[end]
            if gap == "-" and text[following.start].isupper():
                return "similar"
            if gap in (" ", ", ") and following.key in SUFFIXES:
                suffix = following.key
        if not _is_either_a_prefix(middle, self.middle):
            return "different"
        if suffix and suffix != self.suffix:
            return "different" if self.suffix else "similar"
        lacks_part = (self.middle and not middle) or (self.suffix and not suffix)
        return "partial" if lacks_part and form == "full" else form


def _is_either_a_prefix(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def _spelt_until(located: Sequence[Word], at: int, joined: str) -> int:
    """The index after the words that spell `joined`, starting at `at`.

    0 if they do not spell it.
    """
    done = 0
    while at < len(located) and joined.startswith(located[at].key, done):
        done, at = done + len(located[at].key), at + 1
        if done == len(joined):
            return at
    return 0


def _match_pair(
    text: str, located: Sequence[Word], at: int, first: str, second: str
) -> tuple[int, Form, str] | None:
    """Match two parts of a name.

    Returns their end, their form, and any middle name between them.
    """
    if not (head := _match_part(text, located, at, first)):
        return None
    start, first_form = head
    most_between = 0 if is_unspaced(first) else _MOST_MIDDLE_WORDS
    for following in range(start, min(start + most_between + 1, len(located))):
        if not are_joined(text, located[following - 1], located[following]):
            break
        if tail := _match_part(text, located, following, second):
            forms = [form for form in (first_form, tail[1]) if form != "full"]
            form = "similar" if len(forms) > 1 else forms[0] if forms else "full"
            return tail[0], form, "".join(word.key for word in located[start:following])
        if not is_middle_name(text, located[following]):
            break
    return None


def _match_part(text: str, located: Sequence[Word], at: int, part: str) -> tuple[int, Form] | None:
    """Match one part of a name at the word `at`. Returns its end and its form."""
    if end := _spelt_until(located, at, part):
        for first, second in pairwise(located[at:end]):
            # "O Dowd" is O'Dowd, but "nor a" is not Nora.
            are_two_words = text[first.end] == " " and text[second.start].islower()
            is_ordinary = are_two_words and len(first.key) > 1 and len(part) < _SHORTEST_MISSPELT
            if is_ordinary or not are_joined(text, first, second):
                return None
        return end, "full"
    key = located[at].key if at < len(located) else ""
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
