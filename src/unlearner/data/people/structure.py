"""Learn from a sample of the files which columns have names or keys, and who is staff."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import median

from unlearner.core.folding import as_name
from unlearner.core.identifiers import ID_LABELS, PERSON_LABELS, is_serial
from unlearner.core.names import without_umlauts
from unlearner.data.people.fields import column_label
from unlearner.data.people.index import RowIndex
from unlearner.data.people.scanning import (
    LONGEST_NAME,
    Occurrence,
    Person,
    ScannedRow,
    Scanner,
    is_id_column,
)

_SAMPLE_RUNS = 16
"""The sample is this many runs of adjacent rows, so that conversations are not split."""
_RUN_ROWS = 48
"""The most rows in one run."""
_SAMPLE_CHARACTERS = 400_000
"""Long rows end the sample early, to keep the search fast."""
_FEWEST_PEOPLE_TO_JUDGE = 8
"""With fewer people, the sample says too little about a category of values."""
_MOST_SHARING_IN_KEY = 0.1
"""The share of a key's values that may appear with a second name, such as a relative's."""
_CONVERSATION_ROWS = 20
"""Someone who is named again after this many rows has returned for another conversation."""
_FEWEST_CONSTANT = 3
"""A column is a personal key if this many returning people always have the same value in it."""
_CONSTANT_SHARE = 0.25
"""Those people must also be this share of all who return. Staff do not keep one value."""
_FEWEST_STAFF_CONTACTS = 3
"""A member of staff appears with at least this many customers."""
_STAFF_CONTACT_RATIO = 2.5
"""Staff appear with this many times as many people as their customers do."""
_LARGEST_CONTACT_GROUP = 3
"""If more people share a value, it is only a product or a date, and they have not met."""

_ID_LIKE = re.compile(r"(?!(?:19|20)\d\d(?:[01]\d[0-3]\d)?$)(?=.*\d).{3,}")
"""Three or more characters that include a digit, and are not a date."""


class Structure(Scanner):
    """What the columns of the training files mean.

    It is learnt once, and shared by all searches.
    """

    def __init__(self, index: RowIndex, people: Sequence[Person]) -> None:
        super().__init__(index)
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
        owners = (map(_customer_key, sample), _row_owners(sample), map(_email_key, sample))
        self._sharing = [_sharing(sample, each) for each in owners]
        """With people told apart by customer number, by name, and by e-mail address."""

    def identifies(self, occurrence: Occurrence) -> bool | None:
        """Whether values of this category each belong to one person. None if that is unknown."""
        value, category = occurrence.identifier, occurrence.category
        if value.kind != "number" or value.label in ID_LABELS or category in self._one_per_person:
            return True
        if not occurrence.fills_field and not is_serial(value.text):
            return None
        for owners in self._sharing:
            people, sharing = owners.get(category, (0, 0.0))
            if people >= _FEWEST_PEOPLE_TO_JUDGE:
                return sharing <= _MOST_SHARING_IN_KEY
        # The file is too small for statistics, so the form of the value decides.
        people, sharing = self._sharing[1].get(category, (0, 0.0))
        is_id_like = is_id_column(category) or _ID_LIKE.fullmatch(value.text)
        if sharing or (occurrence.fills_field and not is_id_like):
            return False
        return True if occurrence.fills_field and people > 1 else None

    def is_key(self, occurrence: Occurrence) -> bool:
        """Whether the value identifies the whole row, as a customer or ticket number does."""
        is_number = occurrence.identifier.kind == "number"
        return is_number and occurrence.fills_field and bool(self.identifies(occurrence))

    def person_key_label(self, occurrence: Occurrence) -> str:
        """The key's label, if each person has only one such key. Otherwise empty."""
        label = occurrence.identifier.label
        if not self.is_key(occurrence):
            return ""
        if label in ID_LABELS:
            return label if label in PERSON_LABELS else ""
        return occurrence.category if occurrence.category in self._one_per_person else ""

    def learn_name_columns(self, person: Person) -> None:
        """Note the columns that contain this person's name, or a part of it, as name columns."""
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
        step = max(math.ceil(size / _SAMPLE_RUNS), 1)
        for start in range(0, size, step):
            characters = 0
            for row_id in range(start, min(start + min(step, _RUN_ROWS), size)):
                characters += sum(len(field.text) for field in self.fields(row_id))
                if characters > _SAMPLE_CHARACTERS / _SAMPLE_RUNS:
                    break
                rows.append(self.scan(row_id, Person()))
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
        if len(people) <= _LARGEST_CONTACT_GROUP:
            for person in people:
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
    """For each category: how many people have such a value, and how often two share one."""
    pairs: dict[str, set[tuple[str, str]]] = defaultdict(set)
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for row, owner in zip(sample, owners, strict=True):
        for category, key in {(o.category, o.identifier.key) for o in row.occurrences}:
            rows[category][key] += 1
            pairs[category].update([(key, owner)] if owner else [])
    sharing = {}
    for category, own in pairs.items():
        collisions = len(own) - len(dict(own))
        # A price seldom repeats, but when it does, it is for someone else.
        repeats = rows[category].total() - len(rows[category]) if collisions > 1 else len(own)
        people = len({owner for _, owner in own})
        sharing[category] = people, collisions / max(min(len(own), repeats), 1)
    return sharing


def _customer_key(row: ScannedRow) -> str:
    values = (o.identifier for o in row.whole_values)
    return next((value.key for value in values if value.label in PERSON_LABELS), "")


def _row_owners(sample: Sequence[ScannedRow]) -> Iterator[str]:
    """Whom each row is about, or else the first person named in its conversation or account."""

    def labelled_keys(row: ScannedRow) -> list[str]:
        values = (o.identifier for o in row.whole_values)
        return [value.key for value in values if value.label in ID_LABELS]

    named = [(row, row.subject.person) for row in reversed(sample) if row.subject]
    owners = {key: person for row, person in named for key in labelled_keys(row)}
    for row in sample:
        linked = (owners[key] for key in labelled_keys(row) if key in owners)
        yield row.subject.person if row.subject else next(linked, "")


def _email_key(row: ScannedRow) -> str:
    return next((o.identifier.key for o in row.occurrences if o.identifier.kind == "email"), "")


def _one_per_person(sample: Iterable[ScannedRow]) -> set[str]:
    """The columns in which a returning person has the same value, which nobody else has."""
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
