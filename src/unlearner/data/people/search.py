"""Search the training files for people, and give their rows as training records."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, repeat, zip_longest
from operator import call
from pathlib import Path
from random import Random

from pydantic import BaseModel, ValidationError
from rapidfuzz import fuzz, utils

from unlearner.core.errors import InputError, reporting_os_errors
from unlearner.core.folding import as_name
from unlearner.data.people import FoundRow
from unlearner.data.people.fields import fields_of
from unlearner.data.people.index import RowIndex
from unlearner.data.people.linking import Linker, Steps
from unlearner.data.people.scanning import Person
from unlearner.data.people.structure import Structure
from unlearner.data.records import Record
from unlearner.data.records.formats.decoding import decode
from unlearner.data.records.reader import records_by_row

_MOST_LISTED = 10
"""The most doubtful rows that a note lists."""
_MOST_SUGGESTIONS = 3
"""The nearest names that a message offers. Further ones are seldom what was meant."""
_ROWS_FOR_SUGGESTIONS = 2000
"""Similar names are looked for in this many rows that have a part of the name."""
_SUGGESTION_PREFIX = 4
"""A row has a part of the name if it has this many of the part's first letters."""
_ROWS_COMPARED = 24
"""Other rows are compared with this many of the person's, so that the time is linear."""
_FEWEST_WORDS_IN_PROSE = 4
"""A cell with at least this many words is prose, and not a label."""
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class SearchResult:
    """The rows that a search found for one person."""

    index: RowIndex
    person: Person
    """Includes the identifiers that were learnt, and the name if only an id was given."""
    rows: dict[int, FoundRow]
    """By their ids in the index, in order."""
    doubtful: dict[int, FoundRow]
    """These rows are neither erased nor used in the retain set."""
    rejected: set[int]
    """The ids of rows that have the name or an identifier, but are someone else's."""
    has_namesake: bool
    notes: list[str]
    """For the user. They contain no name or identifier."""

    def other_ids(self) -> Iterator[int]:
        """The rows that are neither the person's nor doubtful."""
        excluded = {*self.rows, *self.doubtful}
        return (row_id for row_id in range(self.index.size) if row_id not in excluded)

    def similar_ids(self, others: Sequence[int], most_similar: int, at_random: int) -> list[int]:
        """The rows among `others` that are most like the person's, and then a random sample."""
        rng = Random(0)
        compared = rng.sample(list(self.rows), min(len(self.rows), _ROWS_COMPARED))
        own = list(map(self._words, compared))
        surnames = {name.family for name in self.person.parsed_names}

        def similarity(row_id: int) -> float:
            words = self._words(row_id)
            jaccard = max((both := len(words & o)) / (len(words) + len(o) - both or 1) for o in own)
            # A relative's rows are the likeliest to be damaged.
            return jaccard + 1 if words & surnames or row_id in self.rejected else jaccard

        similar = heapq.nlargest(most_similar, others, key=similarity)
        return list(dict.fromkeys(similar + rng.sample(others, min(len(others), at_random))))

    def _words(self, row_id: int) -> set[str]:
        return set(_WORD.findall(str([*self.index.row(row_id).cells.values()]).casefold()))


def search(
    index: RowIndex, people: Sequence[Person], plans: Sequence[Callable[[Linker], Steps]] = ()
) -> list[SearchResult]:
    """Find each person's rows. A result may be empty; see `require_rows`.

    Args:
        index: The training files, already read.
        people: Each with a name, identifiers or both. They share every pass over the index.
        plans: For each person, what to run instead of `Linker.search`.

    Raises:
        InputError: If several people have a name, and no identifier says which is meant.
    """
    index.look_up(fragment for person in people for fragment in person.fragments)
    structure = Structure(index, people)
    linkers = [Linker(structure, person) for person in people]
    searches = map(call, plans or repeat(Linker.search), linkers)
    for wanted in zip_longest(*searches, fillvalue=()):
        index.look_up(fragment for fragments in wanted for fragment in fragments)
    return list(map(_result, linkers))


def search_one(index: RowIndex, person: Person, row_list: str | Path | None) -> SearchResult:
    """Find one person's rows, or raise `NoRowsError`.

    If `row_list` names a corrected output of `find --json`, exactly its rows are taken.
    """
    plans = []
    if row_list is not None:
        own, doubtful = _read_row_list(index, row_list)
        plans.append(partial(Linker.take_listed, own=own, doubtful=doubtful))
    [result] = search(index, [person], plans)
    require_rows(result)
    return result


def _result(linker: Linker) -> SearchResult:
    index = linker.index
    rows, doubtful = (
        {at: index.found_row(at, reasons[at], at in linker.shared) for at in sorted(reasons)}
        for reasons in (linker.taken, linker.doubtful)
    )
    notes = list(linker.notes)
    if doubtful:
        by_file = groupby(islice(doubtful.values(), _MOST_LISTED), key=lambda one: one.file)
        places = (f"{file} rows {', '.join(str(one.row) for one in own)}" for file, own in by_file)
        notes.append(
            f"Doubtful rows, which may be the person's and were not taken: {len(doubtful):,} "
            f"({'; '.join(places)}{' and more' if len(doubtful) > _MOST_LISTED else ''}). "
            "To take them, correct the output of `find --json` and give it as --rows."
        )
    person = replace(linker.person, identifiers=linker.identifiers)
    for table in (section.table for section in index.sections):
        if table.other_text and person.appears_in("\n".join(table.other_text)):
            notes.append(f"{table.origin} names the person outside its rows, such as in a title.")
    return SearchResult(index, person, rows, doubtful, linker.rejected, linker.has_namesake, notes)


class NoRowsError(InputError):
    """The search took no row. `doubtful` has the rows that may still be the person's."""

    doubtful: list[FoundRow]


def require_rows(result: SearchResult) -> None:
    """Raise `NoRowsError`, with the nearest names, if the search found nothing."""
    if result.rows:
        return
    index, person = result.index, result.person
    asked = [*person.names, *(value.text for value in person.identifiers), "that id"]
    message = f"No row is about {asked[0]}."
    if person.names and (nearest := _nearest_names(index, person.names[0])):
        message += f" The nearest names are: {', '.join(nearest)}."
    error = NoRowsError(" ".join([message, *result.notes, *index.notes]))
    error.doubtful = list(result.doubtful.values())
    raise error


def _nearest_names(index: RowIndex, name: str) -> list[str]:
    structure = Structure(index, [])
    near = index.rows_with(as_name(part)[:_SUGGESTION_PREFIX] or "?" for part in name.split())
    ids = {*near[:_ROWS_FOR_SUGGESTIONS], *range(min(index.size, _ROWS_FOR_SUGGESTIONS))}
    names = dict.fromkeys(n.text for at in ids for n in structure.scan(at, Person()).names)
    similarity = partial(fuzz.token_sort_ratio, name, processor=utils.default_process)
    return heapq.nlargest(_MOST_SUGGESTIONS, names, key=similarity)


def training_rows(
    index: RowIndex, row_ids: Iterable[int], notes: list[str] | None = None, *, whole: bool = False
) -> list[list[Record]]:
    """The records that a trainer reads from each row. A conversation has one for each reply.

    Args:
        index: The training files, already read.
        row_ids: The rows' ids in the index.
        notes: A note is appended for each column and each row that is not used.
        whole: For rows to forget. Prose in other columns also becomes records, marked
            `forget_only`, because the trainer may have read those columns too.
    """
    row_ids, rows = list(row_ids), {}
    for start, group in groupby(sorted(row_ids), key=lambda at: index.section(at).start):
        ids, section = list(group), index.section(start)
        table = replace(section.table, rows=list(map(index.row, ids)), notes=[])
        built, own_notes = records_by_row(table, index.columns, len(index.sections) == 1)
        if notes is not None:
            notes += [f"{table.origin}: {note}" for note in own_notes]
        for row_id, row, records in zip(ids, table.rows, built, strict=True):
            if whole:
                cells, trained = index.cells(row_id)
                unread = {k: v for k, v in cells.items() if not records or k not in trained}
                records = records + [
                    Record("", field.text, source=row.source, forget_only=True)
                    for field in fields_of(unread, {}, {})
                    if len(field.text.split()) >= _FEWEST_WORDS_IN_PROSE and field.path[0] != "("
                ]
            rows[row_id] = records
    return [rows[row_id] for row_id in row_ids]


class _ListedRow(BaseModel):
    file: str = ""
    row: int


class _RowList(BaseModel):
    rows: list[_ListedRow]
    doubtful: list[_ListedRow] = []


def _read_row_list(index: RowIndex, path: str | Path) -> tuple[list[int], list[int]]:
    """The ids of the person's rows, and of the doubtful rows."""
    with reporting_os_errors(f"Cannot open {path}"):
        text = decode(Path(path).expanduser().read_bytes(), str(path))[0]
    try:
        listed = _RowList.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        raise InputError(f"{path} is not the output of `find --json` ({cause}).") from None
    files = {name: f for f in index.files for name in (f.origin, str(f.path.resolve()))}
    files |= {"": index.files[0]} if len(index.files) == 1 else {}

    def row_id(item: _ListedRow) -> int:
        file = files.get(item.file) or files.get(str(Path(item.file).resolve()))
        if not file:
            raise InputError(f"{path} lists {item.file!r}, which is not among --training-data.")
        if not 1 <= item.row <= len(file.row_ids):
            raise InputError(
                f"{path} lists row {item.row} of {file.origin}, which has {len(file.row_ids):,}."
            )
        return file.row_ids[item.row - 1]

    if not (own := set(map(row_id, listed.rows))):
        raise InputError(f"{path} lists no rows.")
    return sorted(own), sorted(set(map(row_id, listed.doubtful)) - own)
