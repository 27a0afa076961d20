"""What a ledger keeps digests of, to know a past requester's rows in a new file."""

from collections.abc import Iterator

from unlearner.core.folding import letters
from unlearner.data.people.details import details_in
from unlearner.data.people.names import name_key, name_keys
from unlearner.data.people.person import Person
from unlearner.data.people.rows import Row
from unlearner.data.people.search import Dossier


def of_person(person: Person) -> Iterator[str]:
    for name in person.spellings:
        yield from (name_key(name.parts), "".join(name.parts))
    yield from (f"#{detail.mark}" for detail in person.details)


def of_dossier(dossier: Dossier) -> Iterator[str]:
    yield from of_person(dossier.person)
    yield from (_of_whole_row(match.row) for match in dossier.matches)


def _of_whole_row(row: Row) -> str:
    return f"={letters(row.text)}"


def in_row(row: Row) -> set[str]:
    details = (f"#{detail.mark}" for detail in details_in(row.text))
    return {_of_whole_row(row), *details, *name_keys(row.text)}
