"""Find the names and identifiers in one row."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from string import ascii_letters, digits
from typing import NamedTuple, Self

import regex

from unlearner.core.folding import as_name, letters, word_key
from unlearner.core.identifiers import (
    ID_LABELS,
    IMPERSONAL_LABELS,
    LOCAL_DIGITS,
    PERSON_LABELS,
    Identifier,
    as_identifier,
    find_identifiers,
    label_words,
)
from unlearner.core.names import Mention, PersonName, find_names, stands_alone
from unlearner.core.text import STOP_WORDS, Span, is_unspaced, keys
from unlearner.data.people.fields import Field, column_label, decoded, fields_of
from unlearner.data.people.index import RowIndex
from unlearner.data.people.other_people import find_people, known_names, person_key

REQUESTER = "(the requester)"
"""Used instead of a `person_key` for the person who is being searched for."""

_ONE_TOKEN = regex.compile(r"#?[\w@][\w.:|/=+-]{0,80}")
_DATE_OR_DECIMAL = regex.compile(r"\d+[-/.:]\d\d?[-/.:]\d.*|\d+[.:]\d+")
_NOT_IN_A_NAME = regex.compile(r"[\d@_]")
_SHAPES = str.maketrans(ascii_letters + digits, "A" * len(ascii_letters) + "9" * len(digits))
_REST_OF_ADDRESS = regex.compile(r"[\w.+-]{0,64}@")
_UNIX_TIME = regex.compile(r"1[4-9]\d{8}(?:\d{3}|\.\d+)?")
_THOUSANDS = regex.compile(r"\d{1,3}(?:[,.'\s]\d{3})+")
_HANDLE = regex.compile(r"(?![A-Z][a-z]+$)[\w.-]{4,}", regex.ASCII)

_PLACEHOLDERS = {"", *keys("0 na none null nan unknown guest anonymous true false")}
_REPLACES_ANOTHER = regex.compile(
    r"(?i)\b(?:new|old|other|second|work|moved|changed?|updated?|also)\b[^.!?\n,]{0,30}$"
)
_CONTEXT_CHARACTERS = 50
"""How much of the text before an identifier `_REPLACES_ANOTHER` is applied to."""
LONGEST_NAME = 80
"""A cell with more characters is not treated as a name."""
_FIELDS_CACHED = 16_384
"""The identifiers of this many fields are cached, because every search scans many of the same."""


@dataclass(frozen=True)
class Person:
    """Someone to search for, or what a search has learnt about them."""

    names: tuple[str, ...] = ()
    """The name, and then its aliases."""
    identifiers: Sequence[Identifier] = ()
    folded_names: tuple[PersonName, ...] = ()
    """Names that were recovered through a ledger, and are known only in normalised form."""

    @classmethod
    def known_as(cls, names: Sequence[str], ids: Sequence[str] = ()) -> Self:
        """A name that contains a digit or an @ is treated as an identifier."""
        ids = [*ids, *(name for name in names if regex.search(r"[\d@]", name))]
        identifiers = []
        for text in ids:
            found = [one for one in find_identifiers(text) if one.kind != "number" or one.label]
            identifiers += found[:1] or [as_identifier(text)]
        return cls(tuple(name for name in names if name not in ids), identifiers)

    @cached_property
    def parsed_names(self) -> list[PersonName]:
        """A one-word alias is joined with each part of the name, as in Peggy Okonedo."""
        parsed = [PersonName.parse(name) for name in self.names]
        for nickname in self.nicknames:
            parsed.remove(word := PersonName.parse(nickname))
            parsed.append(PersonName(word.family, parsed[0].family))
            parsed.append(PersonName(parsed[0].given, word.family))
        return [*parsed, *self.folded_names]

    @cached_property
    def nicknames(self) -> list[str]:
        if not self.names or not PersonName.parse(self.names[0]).given:
            return []
        return [name for name in self.names[1:] if len(keys(name)) == 1]

    @cached_property
    def fragments(self) -> set[str]:
        """See `PersonName.fragments`."""
        return set(map(as_name, self.nicknames)).union(*(n.fragments for n in self.parsed_names))

    def mentions(self, text: str) -> list[Mention]:
        """Where the text names the person, in any form. No two overlap."""
        folded = letters(text) if self.fragments else ""
        if not any(fragment.replace(",", "") in folded for fragment in self.fragments):
            return []
        found = [mention for name in self.parsed_names for mention in name.mentions(text)]
        for span in find_names(text, self.nicknames) if self.nicknames else ():
            is_word = text[slice(*span)] in STOP_WORDS or _REST_OF_ADDRESS.match(text, span[1])
            if stands_alone(text, span) and not is_word:
                found.append(Mention(*span, "nickname"))
        kept: list[Mention] = []
        for mention in sorted(found, key=lambda m: (m.start, m.form != "full", -m.end)):
            if not kept or mention.start >= kept[-1].end:
                kept.append(_checked_spelling(text, mention))
        return [mention for mention in kept if not _spans_two_names(text, mention)]

    def others_in(self, text: str) -> list[Span]:
        """Where the text names other people."""
        own = [mention for mention in self.mentions(text) if mention.form != "different"]
        return _other_people(text, own, find_identifiers(text))

    def appears_in(self, text: str) -> bool:
        """Whether the text has the person's name or contact details."""
        text = decoded(text)
        is_named = any(mention.form in ("full", "partial") for mention in self.mentions(text))
        return is_named or any(self.owns(i) for i in find_identifiers(text) if i.kind != "number")

    def owns(self, identifier: Identifier) -> bool:
        return any(map(identifier.is_same, self.identifiers))


class Occurrence(NamedTuple):
    """An identifier in a row."""

    identifier: Identifier
    field: Field
    place: tuple[int, int]
    """The index of its field in the row, and its offset in that field."""
    fills_field: bool

    @property
    def category(self) -> str:
        """Its column or, for a code inside a text, its shape.

        One category has one kind of value.
        """
        if self.fills_field:
            return self.field.path
        return self.identifier.text.translate(_SHAPES)

    @property
    def replaces_another(self) -> bool:
        """Whether the text says that the person has a second one, as in "my new address is"."""
        start = self.identifier.start
        before = self.field.text[max(start - _CONTEXT_CHARACTERS, 0) : start]
        return bool(_REPLACES_ANOTHER.search(before))


class NameOccurrence(NamedTuple):
    """A name in a row."""

    place: tuple[int, int]
    person: str
    text: str
    field: Field
    is_in_name_column: bool


@dataclass
class ScannedRow:
    """A row with its names and identifiers, as seen in the search for one person."""

    id: int
    fields: list[Field]
    forms: set[str] = field(default_factory=set)
    """The forms in which it writes the requester's name."""
    names: list[NameOccurrence] = field(default_factory=list)
    occurrences: list[Occurrence] = field(default_factory=list)

    @cached_property
    def subject(self) -> NameOccurrence | None:
        """Whom the row is about: the person in its name column, or else the first that it names."""
        return min(self.names, key=lambda named: not named.is_in_name_column, default=None)

    @property
    def has_name_column(self) -> bool:
        """Whether a filled name column says whose row this is."""
        return bool(self.subject and self.subject.is_in_name_column)

    @cached_property
    def whole_values(self) -> list[Occurrence]:
        """The identifiers that fill a cell or a field."""
        return [occurrence for occurrence in self.occurrences if occurrence.fills_field]

    @cached_property
    def others(self) -> set[str]:
        return {named.person for named in self.names} - {REQUESTER}

    def find(self, value: Identifier) -> list[Occurrence]:
        near = (o for key in (value.key, *value.shorter_keys) for o in self._by_key.get(key, ()))
        return [occurrence for occurrence in near if value.is_same(occurrence.identifier)]

    @cached_property
    def _by_key(self) -> dict[str, list[Occurrence]]:
        by_key: dict[str, list[Occurrence]] = {}
        for occurrence in self.occurrences:
            for key in (occurrence.identifier.key, *occurrence.identifier.shorter_keys):
                by_key.setdefault(key, []).append(occurrence)
        return by_key

    def name_before(self, occurrence: Occurrence) -> str:
        """The person who is named last before an identifier, in the same field."""
        at = bisect_right(self.names, occurrence.place, key=lambda named: named.place)
        is_same_field = at and self.names[at - 1].place[0] == occurrence.place[0]
        return self.names[at - 1].person if is_same_field else ""

    def owner(self, occurrence: Occurrence) -> str:
        """Who seems to own an identifier, judging by this row alone. Empty if it names nobody."""
        return self.name_before(occurrence) or (self.subject.person if self.subject else "")


class Scanner:
    """Scans the rows of an index, with what is known about its columns and its staff."""

    def __init__(self, index: RowIndex) -> None:
        self.index = index
        self.name_columns: set[str] = set()
        self.name_pairs: dict[str, str] = {}
        """For each column of given names, its column of family names."""
        self.staff: set[str] = set()
        """The `person_key` of each name to ignore."""
        self._identifiers_in = lru_cache(_FIELDS_CACHED)(identifiers_in)

    def fields(self, row_id: int) -> list[Field]:
        return fields_of(*self.index.cells(row_id), self.name_pairs)

    def scan(self, row_id: int, person: Person) -> ScannedRow:
        """Find the names and identifiers in a row. Columns such as "agent" or "sku" are ignored."""
        row = ScannedRow(row_id, self.fields(row_id))
        for at, one in enumerate(row.fields):
            text = one.text
            is_name = one.is_name or one.path in self.name_columns or _is_name_column(one.path)
            is_name = is_name and len(text) <= LONGEST_NAME and not _NOT_IN_A_NAME.search(text)
            mentions = person.mentions(text)
            if is_name and len(mentions) == 1 and _is_longer_name(text, mentions[0]):
                mentions = [mentions[0]._replace(form="similar")]
            row.forms.update(mention.form for mention in mentions)
            own = [mention for mention in mentions if mention.form != "different"]
            if column_label(one.path) in IMPERSONAL_LABELS and not one.speaker:
                continue
            identifiers = [] if is_name else self._identifiers_in(one)
            if is_name:
                others = [] if own else [(0, len(text))]
            else:
                others = _other_people(text, own, identifiers)
            people = {span: person_key(text[slice(*span)]) for span in others}
            people |= {mention[:2]: REQUESTER for mention in own}
            row.names += [
                NameOccurrence((at, start), who, text[start:end], one, is_name)
                for (start, end), who in sorted(people.items())
                if who and who not in self.staff
            ]
            for value in identifiers:
                if value.label not in IMPERSONAL_LABELS:
                    fills_field = len(value.text) >= len(text) - 1 and not one.speaker
                    row.occurrences.append(Occurrence(value, one, (at, value.start), fills_field))
        return row


def identifiers_in(one: Field) -> list[Identifier]:
    """The identifiers in a field. If it is a single value, its column gives its label."""
    text, label = one.text.removesuffix(".0"), column_label(one.path)
    found = find_identifiers(text)
    if one.speaker or any(i.kind == "street" for i in found):
        return found
    if len(found) == 1 and found[0].kind != "number" and len(found[0].text) == len(text):
        return [as_identifier(text, label, found[0].kind)._replace(end=len(text))]
    if _UNIX_TIME.fullmatch(text) and not is_id_column(one.path):
        return []
    is_token = _ONE_TOKEN.fullmatch(text) and not _DATE_OR_DECIMAL.fullmatch(text)
    is_number = text.isdecimal() or _THOUSANDS.fullmatch(text)
    if not (is_number or (is_token and (is_id_column(one.path) or _HANDLE.fullmatch(text)))):
        return found
    value = as_identifier(text, label)._replace(end=len(text))
    is_local = len(value.key) < LOCAL_DIGITS if is_number else not found
    if is_local and label not in ID_LABELS:
        # Such a value is meaningful only in its own column.
        value = value._replace(key=f"{one.path}:{value.key}", shorter_keys=(value.key,))
    return [] if as_name(text) in _PLACEHOLDERS else [value]


@lru_cache(maxsize=4096)
def is_id_column(path: str) -> bool:
    return column_label(path) in ID_LABELS or label_words(path)[-1:] == ["id"]


@lru_cache(maxsize=4096)
def _is_name_column(path: str) -> bool:
    parts = set(label_words(path))
    return (
        "name" in parts and "." not in path and parts <= {"name", "full", *PERSON_LABELS} - {"user"}
    )


def _is_longer_name(cell: str, mention: Mention) -> bool:
    """Whether a name column has a longer name than the mention, as 王伟明 is longer than 王伟."""
    before, after = cell[: mention.start], cell[mention.end :]
    is_longer = word_key(before.strip()) in known_names("first")
    is_longer |= word_key(after.strip()) in known_names("last") or is_unspaced(after)
    return mention.form == "full" and bool(before or after) and is_longer


def _other_people(text: str, own: list[Mention], identifiers: list[Identifier]) -> list[Span]:
    """The names of other people. A street name, or the town after it, does not count."""
    streets = [(i.start, i.end + len(", T")) for i in identifiers if i.kind == "street"]
    taken, spans = sorted([mention[:2] for mention in own] + streets), find_people(text)
    before = [bisect_right(taken, (end, 0)) for _, end in spans]
    return [s for s, at in zip(spans, before, strict=True) if not at or taken[at - 1][1] <= s[0]]


def _checked_spelling(text: str, mention: Mention) -> Mention:
    """Downgrade a misspelt mention to "similar" if it is another real name."""
    if mention.form == "misspelt":
        parts = keys(text[mention.start : mention.end])
        if parts[0] in known_names("first") and parts[-1] in known_names("last"):
            return mention._replace(form="similar")
    return mention


def _spans_two_names(text: str, mention: Mention) -> bool:
    """True of "Kowalczyk, Marta" in "Piotr Kowalczyk, Marta Nowak"."""
    if (comma := text.find(",", mention.start, mention.end)) < 0:
        return False
    offset = max(mention.start - LONGEST_NAME, 0)
    return any(a < mention.start - offset < b for a, b in find_people(text[offset:comma]))
