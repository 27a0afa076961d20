"""Decide whose an identifier is, from the rows that have it."""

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

Verdict = Literal["own", "doubtful", "another's", "common"]
Claim = tuple[ScannedRow, Occurrence]
"""An identifier in one of the person's rows."""

# This many of the rows that have a value are read to judge it.
_ROWS_EXAMINED = 40
# A value that this many other people have belongs to none of them.
MANY_PEOPLE = 3
# Where two people have a value, it goes to the one who has it this many times as often.
_CLEAR_LEAD = 2
# A row that names several people says less about whose its values are.
_SHARED_ROW_WEIGHT = 0.5
# A code of unknown meaning links this many rows that name nobody. More suggest a product.
_MOST_ROWS_OF_UNKNOWN_CODE = 2
# A doubtful value in more rows than this is the company's, and its rows are not even listed.
MOST_DOUBTFUL_ROWS = 20
# So is a phone number or a street in more rows than that, if they are this share of all rows.
_COMPANY_SHARE = 0.2
# Shorter values occur everywhere, so they are looked up together with their column's name.
_SHORTEST_FRAGMENT = 4
# So many of a row's identifiers are followed to learn whose the row is.
_MOST_LEADS = 4
_ROWS_CACHED = 4096

# The mailboxes that companies have, after RFC 2142.
_ROLE_MAILBOX = re.compile(
    r"(?i)(?:support|help|helpdesk|info|sales|orders|returns|service|billing|contact|no-?reply)@"
)


class Evidence:
    """What the files say about identifiers, seen from one person's side."""

    def __init__(self, structure: Structure, person: Person) -> None:
        self.structure, self.index = structure, structure.index
        self.own_rows: dict[int, ScannedRow] = {}
        self._scan = lru_cache(_ROWS_CACHED)(lambda row_id: structure.scan(row_id, person))
        self.own_keys: dict[str, set[str]] = {}
        """The person's customer numbers and the like, by what they are called."""
        self._owners: dict[str, str] = {}

    def row(self, row_id: int) -> ScannedRow:
        return self.own_rows.get(row_id) or self._scan(row_id)

    def fragments(self, value: Identifier, path: str = "") -> set[str]:
        """What to look up in the index, to find every row that has the value."""
        if value.kind == "street":
            first, second, *_ = (*keys(value.text), "")
            return (
                {first + second[:2], f"{first},{second[:2]}"} if first[0].isdigit() else {first[:6]}
            )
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

    def holders(
        self, value: Identifier, path: str = "", excluding: Container[int] = ()
    ) -> Iterator[ScannedRow]:
        """The rows that have the value, in an order whose start is spread over the files."""
        hits = self.index.rows_with(self.fragments(value, path))
        step = len(hits) // _ROWS_EXAMINED + 1
        for row_id in (row_id for start in range(step) for row_id in hits[start::step]):
            if row_id not in excluding and (row := self.row(row_id)).find(value):
                yield row

    def examined(self, occurrence: Occurrence, own_rows: Container[int]) -> list[ScannedRow]:
        rows = self.holders(occurrence.identifier, occurrence.field.path, own_rows)
        return list(islice(rows, _ROWS_EXAMINED))

    def leads(self, row: ScannedRow) -> list[Occurrence]:
        """The identifiers by which to tell whose a row is, if it names nobody."""
        if row.subject:
            return []
        candidates = [*row.whole_values[:_ROWS_EXAMINED], *row.occurrences[:_ROWS_EXAMINED]]
        usable = (o for o in dict.fromkeys(candidates) if o.identifier.kind in ("number", "email"))
        return list(islice(filter(self.structure.identifies, usable), _MOST_LEADS))

    def other_customer(self, row: ScannedRow) -> str:
        """The row's customer number or the like, if it has one and that is not the person's."""
        person_keys = [
            (label, occurrence.identifier.key)
            for occurrence in row.whole_values
            if (label := self.structure.person_key_label(occurrence)) in self.own_keys
        ]
        is_own = any(key in self.own_keys[label] for label, key in person_keys)
        return person_keys[0][1] if person_keys and not is_own else ""

    def stranger(self, row: ScannedRow, value: Identifier | None = None) -> str:
        """Who else the row is about, or who has the value there. Empty if that is unknown."""
        if customer := self.other_customer(row):
            return customer
        found = row.find(value) if value else []
        owner = row.owner(found[0]) if found else row.subject and row.subject.person
        if found and found[0].fills_field and self.structure.name_columns:
            # Where a column says whose each row is, a name in another cell does not.
            owner = owner if row.subject and row.subject.is_in_name_column else ""
        # An e-mail address says more than a name elsewhere in the conversation does.
        if not owner and not (value and value.kind == "email"):
            owner = self._linked_owner(row, value)
        return owner if owner and owner != REQUESTER else ""

    def judge(self, claims: Sequence[Claim], others: Sequence[ScannedRow]) -> Verdict:
        """Whose a value is.

        Args:
            claims: Its occurrences in the person's rows.
            others: A sample of the other rows that have it.
        """
        value = claims[0][1].identifier
        trust = [self.structure.identifies(o) for _, o in claims[:_ROWS_EXAMINED]]
        is_shared_sort = False in trust and True not in trust
        if is_shared_sort and not is_serial(value.text):
            return "common"
        if any(self.structure.is_key(occurrence) for _, occurrence in claims[:_ROWS_EXAMINED]):
            return self._judge_key(value, [row for row, _ in claims], others)
        strangers = Counter(self.stranger(row, value) for row in others)
        unnamed = strangers.pop("", 0)
        linked = {self._linked_owner(row, value) for row in others} - {"", REQUESTER}
        contacts = self._contacts(claims, others)
        if max(len(strangers), len(linked), contacts) >= MANY_PEOPLE:
            return "common"
        own = sum(_SHARED_ROW_WEIGHT if row.others else 1 for row, _ in claims)
        if strangers and (True not in trust or strangers.total() >= _CLEAR_LEAD * own):
            return "another's"
        # A mailbox that writes to the person and to someone else is not clearly either's.
        if own < _CLEAR_LEAD * strangers.total() or (contacts and claims[0][1].fills_field):
            return "doubtful"
        may_be_serial = is_serial(value.text) and not is_shared_sort
        is_trusted = True in trust or (may_be_serial and unnamed <= _MOST_ROWS_OF_UNKNOWN_CODE)
        if not is_trusted or _ROLE_MAILBOX.match(value.text):
            return "doubtful" if 0 < unnamed <= MOST_DOUBTFUL_ROWS else "common"
        if unnamed and self._may_be_the_companys(claims, others):
            return "doubtful" if unnamed <= MOST_DOUBTFUL_ROWS else "common"
        return "own"

    def _judge_key(
        self, value: Identifier, own: Sequence[ScannedRow], others: Sequence[ScannedRow]
    ) -> Verdict:
        """A conversation or an account is the person's whom it names most, or names first."""
        votes = [(row, REQUESTER) for row in own]
        for row in others:
            # Another key of the row would only repeat the names that are counted here.
            linked = self._linked_owner(row, value, by_keys=False)
            votes.append((row, self.other_customer(row) or linked))
        ranked = _ranked_people(votes)
        own_count = dict(ranked).get(REQUESTER, 0)
        rivals = [count for person, count in ranked if person != REQUESTER]
        if len(rivals) >= MANY_PEOPLE and sum(rivals) > _CLEAR_LEAD * own_count:
            return "common"
        is_listed = any(row.subject and row.subject.is_in_name_column for row in others)
        if is_listed and own_count and own_count < _CLEAR_LEAD * sum(rivals):
            return "doubtful"
        return "own" if not ranked or ranked[0][0] == REQUESTER else "another's"

    def _linked_owner(self, row: ScannedRow, value: Identifier | None, by_keys: bool = True) -> str:
        """For a row that names nobody: who is named with one of its other identifiers."""
        for lead in self.leads(row):
            is_the_value = value and value.is_same(lead.identifier)
            if is_the_value or (self.structure.is_key(lead) and not by_keys):
                continue
            if (key := lead.identifier.key) not in self._owners:
                rows = (r for r in self.examined(lead, ()) if not (r.forms and r.others))
                ranked = _ranked_people((other, "") for other in rows)
                self._owners[key] = ranked[0][0] if 0 < len(ranked) < MANY_PEOPLE else ""
            if self._owners[key]:
                return self._owners[key]
        return ""

    def _contacts(self, claims: Sequence[Claim], others: Iterable[ScannedRow]) -> int:
        """With how many other customer numbers, or addresses, a value occurs in rows without names.

        Only those count that are in fewer rows than the value: the company's are in more.
        """
        row, claim = claims[0]
        value, own = claim.identifier, set().union(*self.own_keys.values())
        if value.kind == "email" and row.name_before(claim) and claim.field.speaker != "assistant":
            return 0
        frequency, contacts = self._frequency(claim), defaultdict[str, set[str]](set)
        for lead in (lead for other in others for lead in self.leads(other)):
            is_email = lead.identifier.kind == "email"
            sort = "email" if is_email else self.structure.person_key_label(lead)
            is_new = lead.identifier.key not in own and not row.find(lead.identifier)
            if sort and is_new and self._frequency(lead) < frequency:
                contacts[sort].add(lead.identifier.key)
        return max(map(len, contacts.values()), default=0)

    def _frequency(self, occurrence: Occurrence) -> int:
        fragments = self.fragments(occurrence.identifier, occurrence.field.path)
        return len(self.index.rows_with(fragments))

    def _may_be_the_companys(self, claims: Sequence[Claim], others: Sequence[ScannedRow]) -> bool:
        """A company's details are in its replies or in every system prompt, whoever is asking."""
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
    """The people whom the rows are about, most frequent first, and otherwise earliest first.

    Each row comes with the person whose it is if it names nobody. A name column counts before
    anything else, and the replies, which staff may sign, only if there is nothing else.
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
