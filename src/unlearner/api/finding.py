"""The rows about one person, and a training file without past requesters' rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unlearner.core.progress import Progress
from unlearner.data.people import traces
from unlearner.data.people.cleaning import destinations, write_cleaned
from unlearner.data.people.files import open_files
from unlearner.data.people.search import each_row, search
from unlearner.data.records import Columns
from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger
from unlearner.targets.base import Names, Paths, as_list
from unlearner.targets.person.target import person_asked_for


@dataclass(frozen=True)
class FoundRow:
    file: str
    row: int
    """Among the file's records, from 1."""
    reason: str
    shared: bool = False
    """Whether it is also about someone else."""


@dataclass(frozen=True)
class Found:
    rows: list[FoundRow]
    identifiers: list[str]
    cleaned: list[Path]


def find(
    name: str,
    *,
    training_data: Paths,
    alias: Names = (),
    cleaned: str | Path | None = None,
    ledger: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Found:
    """Raises `InputError` if no row is about the person, or if two people have that name."""
    asked, progress = person_asked_for(name, alias), progress or Progress()
    files = open_files(as_list(training_data), columns or Columns(), encoding)
    paths = [] if cleaned is None else destinations(files, cleaned, overwrite)
    if register := (None if ledger is None else Ledger.at(ledger)):
        register.check()
    dossier = search(asked, files, progress)
    for note in dossier.notes:
        progress.warn(note)
    for file, path in zip(files, paths, strict=False):
        numbers = {match.row.number for match in dossier.matches if match.file is file}
        write_cleaned(file, numbers, path, progress)
    if register:
        digests, outcome = [sha256(file.path) for file in files], "cleaned" if paths else "found"
        register.record("find", traces.of_dossier(dossier), len(dossier.matches), digests, outcome)
    rows = [FoundRow(m.file.origin, m.row.number, m.reason, m.shared) for m in dossier.matches]
    return Found(rows, [detail.text for detail in dossier.person.details], paths)


def filter_by_ledger(
    ledger: str | Path,
    training_data: Paths,
    *,
    cleaned: str | Path,
    encoding: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Sequence[FoundRow]:
    """Write the files again without the rows of anyone in the ledger, and return those rows."""
    register, progress = Ledger.at(ledger), progress or Progress()
    requests = {mark: entry.request for entry in register.requests() for mark in entry.marks}
    files, marked = open_files(as_list(training_data), Columns(), encoding), register.marker()
    removed: list[FoundRow] = []
    for file, path in zip(files, destinations(files, cleaned, overwrite), strict=True):
        own = [
            FoundRow(file.origin, row.number, f"Request {requests[min(marks)]}.")
            for _, row in each_row([file], progress, "Looking for past requesters")
            if (marks := requests.keys() & set(map(marked, traces.in_row(row))))
        ]
        write_cleaned(file, {row.row for row in own}, path, progress)
        removed += own
    return removed
