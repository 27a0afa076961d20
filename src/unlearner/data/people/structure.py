"""Learn from the files themselves which columns hold names, which hold keys, and who is staff."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import median

from unlearner.core.folding import as_name
from unlearner.core.identifiers import PERSON_LABELS, is_serial, names_an_id
from unlearner.core.names import without_umlauts
from unlearner.data.people.fields import Field, column_label, fields_of
from unlearner.data.people.index import RowIndex
from unlearner.data.people.scanning import (
    LONGEST_NAME,
    Occurrence,
    Person,
    ScannedRow,
    is_id_column,
    scan,
)

# The sample is this many runs of neighbouring rows, so that conversations stay whole.
_SAMPLE_RUNS = 16
_RUN_ROWS = 48
# Long rows end the sample early, to keep the search quick.
_SAMPLE_CHARACTERS = 400_000
# With fewer people than this, a category of values shows too little to be judged by.
_ENOUGH_PEOPLE = 8
# Even a customer number is seen with a second name now and then, such as a relative's.
_MOST_SHARING_IN_KEY = 0.1
# Someone who is named again after this many rows has come back for another conversation.
_CONVERSATION_ROWS = 20
# Of those who come back, so many must keep one value for it to be theirs. Staff do not keep one.
_FEWEST_CONSTANT = 3
_CONSTANT_SHARE = 0.25
# Staff meet several customers, and several times as many people as those customers do.
_FEWEST_STAFF_CONTACTS = 3
_STAFF_CONTACT_RATIO = 2.5

# Three or more characters with a digit among them, other than a date.
_ID_LIKE = re.compile(r"(?!(?:19|20)\d\d(?:[01]\d[0-3]\d)?$)(?=.*\d).{3,}")


class Structure:
    def __init__(self, index: RowIndex, people: Sequence[Person]) -> None:
        self.index = index
        self.name_columns: set[str] = set()
        self.name_pairs: dict[str, str] = {}
        for person in people:
            self.learn_name_columns(person)
        sample = self._sample()
        self._one_per_person = _one_per_person(sample)
        self.staff = _staff(sample, self._one_per_person)
        sample = [
            replace(row, names=[named for named in row.names if named.person not in self.staff])
            for row in sample
        ]
        self.system_prompts = sum(any(f.speaker == "system" for f in row.fields) for row in sample)
        owners = (map(_customer, sample), _names(sample), map(_address, sample))
        self._sharing = [_sharing(sample, each) for each in owners]

    def fields(self, row_id: int) -> list[Field]:
        return fields_of(*self.index.cells(row_id), self.name_pairs)

    def scan(self, row_id: int, person: Person) -> ScannedRow:
        return scan(row_id, self.fields(row_id), person, self.name_columns, self.staff)

    def identifies(self, occurrence: Occurrence) -> bool | None:
        """Whether values of this category each belong to one person. None if that is unknown."""
        value, category = occurrence.identifier, occurrence.category
        if value.kind != "number" or names_an_id(value.label) or category in self._one_per_person:
            return True
        if not occurrence.fills_field and not is_serial(value.text):
            return None
        for owners in self._sharing:
            people, sharing = owners.get(category, (0, 0.0))
            if people >= _ENOUGH_PEOPLE:
                return sharing <= _MOST_SHARING_IN_KEY
        # In a small file, the look of the value has to decide.
        people, sharing = self._sharing[1].get(category, (0, 0.0))
        is_id_like = is_id_column(category) or _ID_LIKE.fullmatch(value.text)
        if sharing or (occurrence.fills_field and not is_id_like):
            return False
        return True if occurrence.fills_field and people > 1 else None

    def is_key(self, occurrence: Occurrence) -> bool:
        """Whether it says whose the whole row is, as a customer number or a ticket number does."""
        is_number = occurrence.identifier.kind == "number"
        return is_number and occurrence.fills_field and bool(self.identifies(occurrence))

    def person_key_label(self, occurrence: Occurrence) -> str:
        """For a key of which a person has only one, what it is called. Otherwise empty."""
        label = occurrence.identifier.label
        if not self.is_key(occurrence):
            return ""
        if names_an_id(label):
            return label if label in PERSON_LABELS else ""
        return occurrence.category if occurrence.category in self._one_per_person else ""

    def learn_name_columns(self, person: Person) -> None:
        """A column that holds the person's name, or a part of it, holds other people's too."""
        for row_id in self.index.rows_with(person.fragments)[: _SAMPLE_RUNS * _RUN_ROWS]:
            cells, speakers = self.index.cells(row_id)
            columns = {
                without_umlauts(as_name(value)): column
                for column, value in cells.items()
                if isinstance(value, str) and len(value) <= LONGEST_NAME
                if column not in speakers and column_label(column) != "agent" and column[0] != "("
            }
            for name in person.parsed_names:
                whole = [name.given + name.family, name.family + name.given]
                whole.append(name.given + name.middle + name.family)
                self.name_columns.update(columns[key] for key in whole if key in columns)
                if name.given and name.given in columns and name.family in columns:
                    self.name_pairs[columns[name.given]] = columns[name.family]

    def _sample(self) -> list[ScannedRow]:
        size, rows = self.index.size, []
        step = max(-(-size // _SAMPLE_RUNS), 1)
        for start in range(0, size, step):
            characters = 0
            for row_id in range(start, min(start + min(step, _RUN_ROWS), size)):
                fields = self.fields(row_id)
                characters += sum(len(field.text) for field in fields)
                if characters > _SAMPLE_CHARACTERS / _SAMPLE_RUNS:
                    break
                rows.append(scan(row_id, fields, Person(), self.name_columns))
        return rows


def _staff(sample: Iterable[ScannedRow], person_columns: set[str]) -> set[str]:
    """The names that appear in the rows or the conversations of many different people."""
    groups: dict[object, set[str]] = defaultdict(set)
    accounts: dict[tuple[str, str], set[str]] = defaultdict(set)
    customers, outside_replies = set(), set()
    for row in sample:
        customers |= {named.person for named in row.names if named.is_in_name_column}
        outside_replies |= {n.person for n in row.names if n.field.speaker != "assistant"}
        for value, person in product(row.whole_values, row.others):
            if value.identifier.label in PERSON_LABELS or value.category in person_columns:
                accounts[person, value.category].add(value.identifier.key)
        for group in [row.id, *(o.identifier.key for o in row.whole_values)]:
            groups[group] |= row.others
    contacts: dict[str, set[str]] = defaultdict(set)
    for people in groups.values():
        # A larger group has only a product or a date in common.
        for person in people if len(people) <= 3 else ():
            contacts[person] |= people - {person}

    def is_staff(person: str, met: set[str]) -> bool:
        usual = median(len(contacts[other]) for other in met)
        meets_many = len(met) >= max(_FEWEST_STAFF_CONTACTS, _STAFF_CONTACT_RATIO * usual)
        return meets_many or person not in outside_replies

    staff = {person for person, met in contacts.items() if len(met) > 1 and is_staff(person, met)}
    staff |= {
        person for (person, _), keys in accounts.items() if len(keys) >= _FEWEST_STAFF_CONTACTS
    }
    return staff - customers


def _sharing(sample: Iterable[ScannedRow], owners: Iterable[str]) -> dict[str, tuple[int, float]]:
    """For each category: how many people have such a value, and how often two have the same."""
    pairs: dict[str, set[tuple[str, str]]] = defaultdict(set)
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for row, owner in zip(sample, owners, strict=True):
        for category, key in {(o.category, o.identifier.key) for o in row.occurrences}:
            rows[category][key] += 1
            pairs[category].update([(key, owner)] if owner else [])
    sharing = {}
    for category, own in pairs.items():
        collisions = len(own) - len(dict(own))
        # Prices seldom repeat, but when they do, it is for someone else.
        repeats = rows[category].total() - len(rows[category]) if collisions > 1 else len(own)
        people = len({owner for _, owner in own})
        sharing[category] = people, collisions / max(min(len(own), repeats), 1)
    return sharing


def _customer(row: ScannedRow) -> str:
    values = (o.identifier for o in row.whole_values)
    return next((value.key for value in values if value.label in PERSON_LABELS), "")


def _names(sample: Sequence[ScannedRow]) -> Iterator[str]:
    """Whom each row is about, or else the first person named in its conversation or account."""

    def labelled_keys(row: ScannedRow) -> list[str]:
        values = (o.identifier for o in row.whole_values)
        return [value.key for value in values if names_an_id(value.label)]

    named = [(row, row.subject.person) for row in reversed(sample) if row.subject]
    owners = {key: person for row, person in named for key in labelled_keys(row)}
    for row in sample:
        linked = (owners[key] for key in labelled_keys(row) if key in owners)
        yield row.subject.person if row.subject else next(linked, "")


def _address(row: ScannedRow) -> str:
    return next((o.identifier.key for o in row.occurrences if o.identifier.kind == "email"), "")


def _one_per_person(sample: Iterable[ScannedRow]) -> set[str]:
    """The columns in which people who come back later have the same value, and each their own."""
    seen: dict[str, dict[str, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for row in sample:
        if row.subject:
            for value in row.whole_values:
                seen[value.category][row.subject.person][row.id] = value.identifier.key
    columns = set()
    for category, people in seen.items():
        returning = [own for own in people.values() if max(own) - min(own) > _CONVERSATION_ROWS]
        constant = [min(own.values()) for own in returning if len(set(own.values())) == 1]
        are_enough = len(constant) >= max(_FEWEST_CONSTANT, _CONSTANT_SHARE * len(returning))
        if are_enough and len(set(constant)) >= (1 - _MOST_SHARING_IN_KEY) * len(constant):
            columns.add(category)
    return columns
