"""Read a file of erasure requests, and search for all of their people at once."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.core.wording import listed, quoted
from unlearner.data.people.index import RowIndex
from unlearner.data.people.linking import Linker, Steps
from unlearner.data.people.scanning import Person
from unlearner.data.people.search import SearchResult, require_rows, search
from unlearner.data.records.cells import RowError, cell_text, structure_in
from unlearner.data.records.reader import read_all_tables
from unlearner.data.records.table import Row, column_key

_COLUMNS = ("reference", "name", "alias", "id", "secret")
_PLURALS = {"aliases": "alias", "ids": "id", "secrets": "secret"}
_SEPARATOR = re.compile(r"[;|\n]")
_FOLDER_NAME = re.compile(r"(?i)(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w .#-]{0,58}\w)?")
"""A name that is safe on Linux, macOS and Windows. Windows reserves CON, NUL and the like."""
_MOST_REQUESTS = 200
"""Every reply of the audit is searched for every person's secrets, so the cost is quadratic."""


@dataclass
class ErasureRequest:
    """One row of a file of requests. `search_each` sets either `found` or `problem`."""

    reference: str
    names: list[str]
    """The name, and then its aliases."""
    ids: list[str]
    secrets: list[str]
    found: SearchResult | None = None
    problem: str = ""
    """Why the search found no rows. This may contain the names of the person and of others."""


def read_requests(
    path: str | Path,
    encoding: str | None,
    checked: Callable[[list[str], str], list[str]],
    warn: Callable[[str], None],
) -> list[ErasureRequest]:
    """Read and check every request. Raises `InputError` naming the row and the cause.

    Args:
        path: A table in any format that records take.
        encoding: A text file's encoding. It is detected if None.
        checked: Checks the values of one column as it would those of the option of that name.
        warn: Told of columns that are not used, and of rows that were skipped.
    """
    requests: dict[str, ErasureRequest] = {}
    for table in read_all_tables(path, _is_header, encoding, warn):
        present = set(map(_column, table.names))
        if "reference" not in present or not present & {"name", "id"}:
            raise InputError(
                f"{table.origin} needs the columns reference and name. Its columns are "
                f"{listed(table.names.values())}."
            )
        if unknown := [name for name in table.names.values() if _column(name) not in _COLUMNS]:
            warn(f"{table.origin}: Not used: {listed(unknown)}. It takes {', '.join(_COLUMNS)}.")
        for row in table.rows:
            try:
                request = _request(row, checked)
                if requests.setdefault(request.reference.casefold(), request) is not request:
                    raise InputError(f"An earlier row has the reference {request.reference} too.")
            except (InputError, RowError) as error:
                raise InputError(f"{row.source}: {error}") from None
    if len(requests) > _MOST_REQUESTS:
        raise InputError(f"A run takes at most {_MOST_REQUESTS} requests. Split {path}.")
    return list(requests.values())


def _is_header(cells: Sequence[str]) -> bool:
    return len(set(map(_column, cells)).intersection(_COLUMNS)) > 1


def _column(header: str) -> str:
    """A column may be repeated, as "Alias 1" and "Alias 2" are."""
    key = column_key(header).rstrip("0123456789")
    return _PLURALS.get(key, key)


def _request(row: Row, checked: Callable[[list[str], str], list[str]]) -> ErasureRequest:
    values: dict[str, list[str]] = defaultdict(list)
    for key, cell in row.cells.items():
        if (column := _column(key)) in _COLUMNS:
            items = found if isinstance(found := structure_in(cell), list) else [cell]
            texts = [cell_text(item, column) for item in items]
            if column not in ("reference", "name"):
                texts = [part.strip() for text in texts for part in _SEPARATOR.split(text)]
            values[column] += filter(None, texts)
    if len(values["reference"]) != 1 or len(values["name"]) > 1:
        raise InputError("A request has one reference and one name. Other names go under alias.")
    if not _FOLDER_NAME.fullmatch(reference := values["reference"][0]):
        raise InputError(
            f"The reference {quoted(reference)} cannot be the name of a folder. Use at most 60 "
            "letters and digits, with hyphens, dots or spaces between them."
        )
    name, aliases, ids, secrets = (checked(values[column], column) for column in _COLUMNS[1:])
    if not name and not ids:
        raise InputError("The request has neither a name nor an id.")
    return ErasureRequest(reference, name + aliases, ids, secrets)


def search_each(index: RowIndex, requests: list[ErasureRequest]) -> list[ErasureRequest]:
    """Give each request its rows, or else its problem. Raises `InputError` if none has rows."""

    def steps(request: ErasureRequest, linker: Linker) -> Steps:
        try:
            yield from linker.search()
        except InputError as error:
            request.problem = f"{error} In a file of requests, use the column id."

    people = [Person.known_as(one.names, one.ids) for one in requests]
    results = search(index, people, [partial(steps, one) for one in requests])
    for request, result in zip(requests, results, strict=True):
        try:
            require_rows(result)
        except InputError as error:
            request.problem = request.problem or str(error)
        request.found = None if request.problem else result
    if all(one.problem for one in requests):
        causes = "".join(f"\n{one.reference}: {one.problem}" for one in requests)
        raise InputError(f"No request can be carried out.{causes}")
    return requests


def combined(requests: Sequence[ErasureRequest]) -> SearchResult:
    """The rows of all the people, as one result. A shared row is listed once."""
    results = [request.found for request in requests if request.found]
    rows = {at: row for result in results for at, row in result.rows.items()}
    doubtful = {at: row for result in results for at, row in result.doubtful.items()}
    everyone = Person(
        identifiers=[one for result in results for one in result.person.identifiers],
        folded_names=tuple(name for result in results for name in result.person.parsed_names),
    )
    return SearchResult(
        results[0].index,
        everyone,
        rows={at: rows[at] for at in sorted(rows)},
        doubtful={at: doubtful[at] for at in sorted(doubtful) if at not in rows},
        rejected=set().union(*(result.rejected for result in results)),
        has_namesake=False,
        notes=[f"{r.reference}: {note}" for r in requests if r.found for note in r.found.notes],
    )
