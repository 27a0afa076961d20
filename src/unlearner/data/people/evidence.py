"""Decide who owns an identifier, from the rows that contain it."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Literal

from unlearner.core.folding import as_name
from unlearner.core.identifiers import LOCAL_DIGITS, Identifier, is_serial
from unlearner.core.text import keys
from unlearner.data.people.fields import column_label
from unlearner.data.people.scanning import REQUESTER, Occurrence, Person, ScannedRow
from unlearner.data.people.structure import Structure

Ownership = Literal["own", "doubtful", "another's", "common"]
"""A common value, such as a product code or a helpline, belongs to nobody."""
Claim = tuple[ScannedRow, Occurrence]
"""An identifier in one of the person's rows."""

_ROWS_EXAMINED = 40
"""The most rows that are read to judge one value."""
MANY_PEOPLE = 3
"""A value that this many other people have belongs to none of them."""
_CLEAR_MAJORITY = 2
"""If two people have a value, it belongs to the one who has it this many times as often."""
_SHARED_ROW_WEIGHT = 0.5
"""A row that names several people is weaker evidence of who owns its values."""
_MOST_ROWS_OF_UNKNOWN_CODE = 2
"""A code of unknown meaning may link this many nameless rows. More suggest a product."""
MOST_DOUBTFUL_ROWS = 20
"""A doubtful value in more rows is the company's, and its rows are not listed as doubtful."""
_COMPANY_SHARE = 0.2
"""A frequent phone number or street is the company's if it is in this share of all rows."""
_SHORTEST_FRAGMENT = 4
"""Shorter values occur everywhere, so they are looked up together with their column's name."""
_MOST_LINKS_OF_ROW = 4
"""How many of a nameless row's identifiers are followed to find its owner."""
_ROWS_CACHED = 4096
"""How many scanned rows are kept in memory."""

_ROLE_MAILBOX = re.compile(
    r"(?i)(?:support|help|helpdesk|info|sales|orders|returns|service|billing|contact|no-?reply)@"
)
"""Typical company addresses, based on RFC 2142."""
_STREET_PREFIX = 6
"""This many letters of a street's name usually come before an ending that may be abbreviated."""


class Evidence:
    """What the files say about identifiers, in the search for one person."""

    def __init__(self, structure: Structure, person: Person) -> None:
        self.structure, self.index = structure, structure.index
        self.own_rows: dict[int, ScannedRow] = {}
        self._scan = lru_cache(_ROWS_CACHED)(lambda row_id: structure.scan(row_id, person))
        self.own_keys: dict[str, set[str]] = {}
        """The person's customer numbers and similar keys, by their labels."""
        self._owners: dict[str, str] = {}

    def row(self, row_id: int) -> ScannedRow:
        return self.own_rows.get(row_id) or self._scan(row_id)

    def fragments(self, value: Identifier, path: str = "") -> set[str]:
        """What to look up in the index, to find every row that has the value."""
        # Only a street's start is looked up, because the rest may be abbreviated.
        if value.kind == "street":
            first, second, *_ = (*keys(value.text), "")
            if first[0].isdigit():
                return {first + second[:2], f"{first},{second[:2]}"}
            return {first[:_STREET_PREFIX]}
        whole = as_name(value.text)
        if value.kind == "email":
            return {whole}
        if "," in value.text:
            return {value.text.lower(), whole}
        if whole.isdecimal() and len(whole) >= LOCAL_DIGITS:
            return {whole[-LOCAL_DIGITS:]}
        if len(whole) >= _SHORTEST_FRAGMENT:
            numbers = {key.rpartition(":")[2] for key in (value.key, *value.shorter_keys)}
            plain = set() if value.text.isdecimal() else {whole}
            return plain | {f" {number} " for number in numbers if number.isdecimal()}
        columns = {"id", path.rpartition(".")[2]}
        columns |= {name for name in self.index.column_names if column_label(name) == value.label}
        # A spreadsheet stores 17 as 17.0.
        return {f"{as_name(name)}{whole}{end}" for name in columns for end in (",", "0,")}

    def fragments_of(self, occurrences: Iterable[Occurrence]) -> set[str]:
        return set().union(*(self.fragments(o.identifier, o.field.path) for o in occurrences))

    def rows_having(
        self, value: Identifier, path: str = "", excluding: Container[int] = ()
    ) -> Iterator[ScannedRow]:
        """The rows that have the value, ordered so that the first ones are spread evenly."""
        hits = self.index.rows_with(self.fragments(value, path))
        step = len(hits) // _ROWS_EXAMINED + 1
        for row_id in (row_id for start in range(step) for row_id in hits[start::step]):
            if row_id not in excluding and (row := self.row(row_id)).find(value):
                yield row

    def sample_rows(self, seen: Occurrence, excluding: Container[int] = ()) -> list[ScannedRow]:
        """An evenly spread sample of the rows that have this identifier."""
        rows = self.rows_having(seen.identifier, seen.field.path, excluding)
        return list(islice(rows, _ROWS_EXAMINED))

    def links(self, row: ScannedRow) -> list[Occurrence]:
        """For a row that names nobody, the identifiers that may link it to its owner."""
        if row.subject:
            return []
        candidates = [*row.whole_values[:_ROWS_EXAMINED], *row.occurrences[:_ROWS_EXAMINED]]
        usable = (o for o in dict.fromkeys(candidates) if o.identifier.kind in ("number", "email"))
        return list(islice(filter(self.structure.identifies, usable), _MOST_LINKS_OF_ROW))

    def other_customer(self, row: ScannedRow) -> str:
        """The row's customer number or similar key, if it has one that is not the person's."""
        person_keys = [
            (label, occurrence.identifier.key)
            for occurrence in row.whole_values
            if (label := self.structure.person_key_label(occurrence)) in self.own_keys
        ]
        is_own = any(key in self.own_keys[label] for label, key in person_keys)
        return person_keys[0][1] if person_keys and not is_own else ""

    def other_owner(self, row: ScannedRow, value: Identifier | None = None) -> str:
        """The other person who owns the value in this row, or the row. Empty if none is known."""
        if customer := self.other_customer(row):
            return customer
        found = row.find(value) if value else []
        owner = row.owner(found[0]) if found else row.subject and row.subject.person
        # If the file has a name column, a name in another cell does not say who owns the row.
        if found and found[0].fills_field and self.structure.name_columns:
            owner = owner if row.has_name_column else ""
        # An e-mail address is stronger evidence than a name elsewhere in the conversation.
        if not owner and not (value and value.kind == "email"):
            owner = self._linked_owner(row, value)
        return owner if owner and owner != REQUESTER else ""

    def judge(self, claims: Sequence[Claim], others: Sequence[ScannedRow]) -> Ownership:
        """Decide who owns a value.

        Args:
            claims: Its occurrences in the person's rows.
            others: A sample of the other rows that have it.
        """
        value = claims[0][1].identifier
        trust = [self.structure.identifies(o) for _, o in claims[:_ROWS_EXAMINED]]
        is_shared_category = False in trust and True not in trust
        if is_shared_category and not is_serial(value.text):
            return "common"
        if any(self.structure.is_key(occurrence) for _, occurrence in claims[:_ROWS_EXAMINED]):
            return self._judge_key(value, [row for row, _ in claims], others)
        strangers = Counter(self.other_owner(row, value) for row in others)
        unnamed = strangers.pop("", 0)
        linked = {self._linked_owner(row, value) for row in others} - {"", REQUESTER}
        contacts = self._contacts(claims, others)
        if max(len(strangers), len(linked), contacts) >= MANY_PEOPLE:
            return "common"
        own = sum(_SHARED_ROW_WEIGHT if row.others else 1 for row, _ in claims)
        if strangers and (True not in trust or strangers.total() >= _CLEAR_MAJORITY * own):
            return "another's"
        # An address in the rows of the person and of someone else is not clearly either's.
        if own < _CLEAR_MAJORITY * strangers.total() or (contacts and claims[0][1].fills_field):
            return "doubtful"
        may_be_serial = is_serial(value.text) and not is_shared_category
        is_trusted = True in trust or (may_be_serial and unnamed <= _MOST_ROWS_OF_UNKNOWN_CODE)
        if not is_trusted or _ROLE_MAILBOX.match(value.text):
            return "doubtful" if 0 < unnamed <= MOST_DOUBTFUL_ROWS else "common"
        if unnamed and self._may_be_the_companys(claims, others):
            return "doubtful" if unnamed <= MOST_DOUBTFUL_ROWS else "common"
        return "own"

    def _judge_key(
        self, value: Identifier, own: Sequence[ScannedRow], others: Sequence[ScannedRow]
    ) -> Ownership:
        """A conversation or an account belongs to the person whom it names most often, or first."""
        votes = [(row, REQUESTER) for row in own]
        for row in others:
            # Another key of the row would only repeat the names that are counted here.
            linked = self._linked_owner(row, value, by_keys=False)
            votes.append((row, self.other_customer(row) or linked))
        ranked = _ranked_people(votes)
        own_count = dict(ranked).get(REQUESTER, 0)
        rivals = [count for person, count in ranked if person != REQUESTER]
        if len(rivals) >= MANY_PEOPLE and sum(rivals) > _CLEAR_MAJORITY * own_count:
            return "common"
        is_listed = any(row.has_name_column for row in others)
        if is_listed and own_count and own_count < _CLEAR_MAJORITY * sum(rivals):
            return "doubtful"
        return "own" if not ranked or ranked[0][0] == REQUESTER else "another's"

    def _linked_owner(self, row: ScannedRow, value: Identifier | None, by_keys: bool = True) -> str:
        """For a row that names nobody: who is named with one of its other identifiers."""
        for link in self.links(row):
            is_the_value = value and value.is_same(link.identifier)
            if is_the_value or (self.structure.is_key(link) and not by_keys):
                continue
            if (key := link.identifier.key) not in self._owners:
                rows = (r for r in self.sample_rows(link) if not (r.forms and r.others))
                ranked = _ranked_people((other, "") for other in rows)
                self._owners[key] = ranked[0][0] if 0 < len(ranked) < MANY_PEOPLE else ""
            if self._owners[key]:
                return self._owners[key]
        return ""

    def _contacts(self, claims: Sequence[Claim], others: Iterable[ScannedRow]) -> int:
        """How many other customer numbers, or e-mail addresses, share nameless rows with a value.

        One that is in more rows than the value itself is not counted, because it is the company's.
        """
        row, claim = claims[0]
        value, own = claim.identifier, set().union(*self.own_keys.values())
        if value.kind == "email" and row.name_before(claim) and claim.field.speaker != "assistant":
            return 0
        frequency, contacts = self._frequency(claim), defaultdict[str, set[str]](set)
        for link in (link for other in others for link in self.links(other)):
            is_email = link.identifier.kind == "email"
            kind = "email" if is_email else self.structure.person_key_label(link)
            is_new = link.identifier.key not in own and not row.find(link.identifier)
            if kind and is_new and self._frequency(link) < frequency:
                contacts[kind].add(link.identifier.key)
        return max(map(len, contacts.values()), default=0)

    def _frequency(self, occurrence: Occurrence) -> int:
        return len(self.index.rows_with(self.fragments_of([occurrence])))

    def _may_be_the_companys(self, claims: Sequence[Claim], others: Sequence[ScannedRow]) -> bool:
        """Whether the value is only in replies or in every system prompt, or is very widespread."""
        value = claims[0][1].identifier
        seen = [o for _, o in claims] + [o for row in others for o in row.find(value)]
        speakers = {occurrence.field.speaker for occurrence in seen}
        rows = self._frequency(claims[0][1])
        if speakers == {"system"}:
            return rows >= self.structure.system_prompts
        is_frequent = len(others) > max(MOST_DOUBTFUL_ROWS, len(claims))
        is_widespread = is_frequent and rows > _COMPANY_SHARE * self.index.size
        return speakers <= {"assistant", "system"} or (is_widespread and value.kind != "email")


def _ranked_people(rows: Iterable[tuple[ScannedRow, str]]) -> list[tuple[str, int]]:
    """The people whom the rows are about, by frequency and then by first appearance.

    Each row is paired with its owner, for use if it names nobody. Names in a name column are
    preferred. Names in replies, which staff may sign, are used only if there are no others.
    """
    listed, said, replied = Counter[str](), Counter[str](), Counter[str]()
    for row, default in sorted(rows, key=lambda pair: pair[0].id):
        if not row.subject:
            said.update([default] if default else [])
        elif row.subject.is_in_name_column:
            listed[row.subject.person] += 1
        else:
            is_reply = row.subject.field.speaker == "assistant" and row.subject.person != REQUESTER
            (replied if is_reply else said)[row.subject.person] += 1
    return (listed or said or replied).most_common()
