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

# A shorter name may spell another word when its spaces are dropped: Lu Na is not Luna.
SHORTEST_RUN_TOGETHER = 8
# In a shorter word, one different letter usually makes another name.
_SHORTEST_MISSPELT = 6
# Case endings and attached prepositions, as in Ивановой for Иванова, are no longer than this.
_LONGEST_AFFIX = 3
_MOST_MIDDLE_WORDS = 3
"""The most words that may come between a given name and a family name."""
_SHORTEST_NUMBER = 4
"""A number with fewer digits occurs in many texts by chance."""

_BREAK = "\t"
"""Stands where a name may or may not be written apart. `as_typed` leaves no tab."""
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
    """Signs stay, and so does any break beside a digit. An address stays as it was typed."""
    typed = as_typed(name)
    if "@" in typed or "/" in typed:
        return typed
    spelt = _INITIALS.sub(lambda run: run[0].replace(".", " "), _QUOTE.sub("", typed))
    spelt = _BETWEEN_LETTERS.sub(_BREAK, " ".join(spelt.split())).rstrip(_BREAK)
    return WORD.sub(lambda word: word_key(word[0]), spelt) or typed or name


def find_names(
    text: str, names: Iterable[str], *, shortest_run_together: int = SHORTEST_RUN_TOGETHER
) -> list[Span]:
    """Where the names stand as whole words. Spans never overlap, and the longer name wins.

    Args:
        text: What to search.
        names: What to look for. Case, accents and punctuation do not matter.
        shortest_run_together: Names of this many letters also match with other spacing.
    """
    wanted = sorted(((as_name(name), name) for name in names), key=lambda pair: -len(pair[0]))
    placed, spans = words(text), list[Span]()
    for at, word in enumerate(placed):
        for joined, name in wanted if not spans or word.start >= spans[-1][1] else ():
            if joined and (end := _spelt_until(placed, at, joined)):
                written = text[word.start : placed[end - 1].end]
                may_differ = len(joined) >= shortest_run_together or " " not in written + name
                if keys(written) == keys(name) or (may_differ and same_name(written, name)):
                    spans.append((word.start, placed[end - 1].end))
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
    """Whether no capitalised word is next to the span, which would make a longer name of it."""
    before, after = text[max(span[0] - 40, 0) : span[0]], text[span[1] : span[1] + 40]
    neighbours = regex.findall(r"\p{Lu}[\p{L}\p{M}]*(?= $)", before)
    neighbours += regex.findall(r"^ (\p{Lu}[\p{L}\p{M}]*)", after)
    return all(word_key(word) in STOP_WORDS for word in neighbours)


def without_umlauts(key: str) -> str:
    """Müller is also written Mueller."""
    return _UMLAUT.sub("", key) if "e" in key else key


def are_joined(text: str, first: Word, second: Word) -> bool:
    """Whether two words may belong to one name."""
    gap = text[first.end : second.start]
    ends_sentence = gap[:1] == "." != gap and len(first.key) > 1 and first.key not in TITLES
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
    start: int
    end: int
    form: Form


@dataclass(frozen=True)
class PersonName:
    """A person's name. Each part is one folded word. A name of one word has only `family`."""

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
        """Every mention contains one of these, once it is folded and its spaces are removed."""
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
        placed = [Word(without_umlauts(key), start, end) for key, start, end in words(text)]
        found: list[Mention] = []
        for at, word in enumerate(placed):
            is_free = not found or word.start >= found[-1].end
            if is_free and (mention := self._mention_at(text, placed, at)):
                found.append(mention)
        return found

    def _mention_at(self, text: str, placed: Sequence[Word], at: int) -> Mention | None:
        given, family, word = self.given, self.family, placed[at]

        def mention(end: int, form: Form) -> Mention:
            return Mention(word.start, placed[end - 1].end, form)

        if not given:
            return mention(*whole) if (whole := _read_part(text, placed, at, family)) else None
        is_long = len(given + family) >= SHORTEST_RUN_TOGETHER
        if is_long and word.key.rstrip(digits) in (given + family, family + given):
            return mention(at + 1, "full")
        for first, second in self._orders:
            if not (pair := _read_pair(text, placed, at, first, second)):
                continue
            end, form, middle = pair
            written = text[word.start : placed[end - 1].end]
            if second == given != family:
                if middle or _are_ordinary_words(written):
                    continue
                middle = "".join(w.key for w in placed[end : end + 1] if w.key == self.middle)
            elif "," in written:
                continue
            if second == self.middle:
                # Spanish names are often written without the second surname.
                return mention(end, "similar") if form == "full" else None
            if len(first + second) > len(given + family):
                middle = self.middle
            return mention(end, self._compare_rest(text, placed, end, middle, form))
        is_initial = word.key == given[0] and not is_unspaced(given)
        if (is_initial or word.key in TITLES) and text[word.start - 1 : word.start] not in (
            "'",
            "’",
        ):
            surname = _read_part(text, placed, at + 1, family)
            if surname and surname[1] == "full" and are_joined(text, word, placed[at + 1]):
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
        self, text: str, placed: Sequence[Word], end: int, middle: str, form: Form
    ) -> Form:
        """Take account of the middle name, and of what follows the word before `end`."""
        suffix = ""
        if end < len(placed):
            gap, following = text[placed[end - 1].end : placed[end].start], placed[end]
            if gap == "-" and text[following.start].isupper():
                return "similar"
            if gap in (" ", ", ") and following.key in SUFFIXES:
                suffix = following.key
        if not _one_begins_other(middle, self.middle):
            return "different"
        if suffix and suffix != self.suffix:
            return "different" if self.suffix else "similar"
        lacks_part = (self.middle and not middle) or (self.suffix and not suffix)
        return "partial" if lacks_part and form == "full" else form


def _one_begins_other(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def _spelt_until(placed: Sequence[Word], at: int, joined: str) -> int:
    """The end of the words from `at` that spell `joined`, or 0 if none do."""
    done = 0
    while at < len(placed) and joined.startswith(placed[at].key, done):
        done, at = done + len(placed[at].key), at + 1
        if done == len(joined):
            return at
    return 0


def _read_pair(
    text: str, placed: Sequence[Word], at: int, first: str, second: str
) -> tuple[int, Form, str] | None:
    """Read two parts of a name. Returns their end, their form, and any middle name between them."""
    if not (head := _read_part(text, placed, at, first)):
        return None
    start, first_form = head
    most_between = 0 if is_unspaced(first) else _MOST_MIDDLE_WORDS
    for following in range(start, min(start + most_between + 1, len(placed))):
        if not are_joined(text, placed[following - 1], placed[following]):
            break
        if tail := _read_part(text, placed, following, second):
            forms = [form for form in (first_form, tail[1]) if form != "full"]
            form = "similar" if len(forms) > 1 else forms[0] if forms else "full"
            return tail[0], form, "".join(word.key for word in placed[start:following])
        if not is_middle_name(text, placed[following]):
            break
    return None


def _read_part(text: str, placed: Sequence[Word], at: int, part: str) -> tuple[int, Form] | None:
    """The end of the words from `at` that write one part of a name, and how they write it."""
    if end := _spelt_until(placed, at, part):
        for first, second in pairwise(placed[at:end]):
            # "O Dowd" is O'Dowd, but "nor a" is not Nora.
            are_two_words = text[first.end] == " " and text[second.start].islower()
            is_ordinary = are_two_words and len(first.key) > 1 and len(part) < _SHORTEST_MISSPELT
            if is_ordinary or not are_joined(text, first, second):
                return None
        return end, "full"
    key = placed[at].key if at < len(placed) else ""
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
    # Only the start is used, since each vowel doubles the number of spellings.
    choices = [(letter, f"{letter}e") if letter in "aou" else (letter,) for letter in fragment[:10]]
    return {"".join(letters) for letters in product(*choices[:-1], [fragment[:10][-1]])}
