"""Find a person's rows in training files, and filter out the rows of past requesters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unlearner.core.files import require_apart
from unlearner.core.progress import Progress
from unlearner.data.people import FoundRow
from unlearner.data.records import Columns
from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger
from unlearner.pipeline.redacting import unless_named
from unlearner.pipeline.results import RequestResult
from unlearner.targets.base import Names, Paths, TargetSpec, as_list


@dataclass(frozen=True)
class Found:
    """The rows that `find` took for the person's, and the cleaned copies that it wrote."""

    rows: list[FoundRow]
    identifiers: list[str]
    cleaned: list[Path]
    doubtful: list[FoundRow] = field(default_factory=list)
    """Rows that may be the person's, and were not taken."""
    name: str = ""
    """The name as given or, if only an id was given, as the rows spell it. It may be empty."""
    requests: list[RequestResult] = field(default_factory=list)
    """With `requests`, each one's own rows."""


def find(
    name: str | None = None,
    *,
    training_data: Paths,
    alias: Names = (),
    id: Names = (),
    rows: str | Path | None = None,
    requests: str | Path | None = None,
    cleaned: str | Path | None = None,
    ledger: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Found:
    """List the rows of the training files that are about one person.

    Args:
        name: The person. It may be left out if `id` or `rows` is given.
        training_data: Files or folders.
        alias: Other names of the person.
        id: The person's customer numbers, e-mail addresses or phone numbers.
        rows: A corrected output of `find --json`. Exactly its rows are the person's.
        requests: A file that lists several people, in place of the four options for one.
        cleaned: Where to write a copy without the person's rows. A folder, for several files.
        ledger: A ledger in which to record the request.
        columns: Which columns hold the prompts and the replies, if that is not recognised.
        encoding: The encoding of text files. It is detected by default.
        overwrite: Whether `cleaned` may replace a file.
        progress: Receives warnings, such as on doubtful rows and on files that were skipped.

    Raises:
        InputError: If no row is about the person, if several people have that name, or if a
            cleaned copy would not be right.
    """
    from unlearner.data.people import traces
    from unlearner.data.people.cleaning import destinations, write_cleaned
    from unlearner.data.people.index import RowIndex
    from unlearner.data.people.requests import combined
    from unlearner.targets.person.target import find_person, find_requesters

    progress = progress or Progress()
    index = RowIndex(as_list(training_data), columns, encoding)
    paths = [] if cleaned is None else destinations(index.files, cleaned, overwrite)
    if log := (None if ledger is None else Ledger(ledger)):
        log.check()
    require_apart([rows, requests, *(log.files if log else ())], paths)
    names, listed = () if name is None else name, []
    spec = TargetSpec(
        names=names, alias=alias, id=id, rows=rows, requests=requests, encoding=encoding
    )
    if requests is None:
        result = find_person(index, spec, progress)
        people = {"": result}
    else:
        listed = find_requesters(index, spec, progress)
        result, people = combined(listed), {one.reference: one.found for one in listed if one.found}
    for note in [*index.notes, *result.notes]:
        progress.warn(note)
    if paths:
        paths = write_cleaned(index, result.rows, list(people.values()), paths, overwrite, progress)
    if log:
        digests = [sha256(file.path) for file in index.files if file.path.is_file()]
        outcome = "found" if cleaned is None else "cleaned"
        for reference, own in people.items():
            shown = unless_named(reference, own.person.names)
            log.record("find", traces.of_result(own), len(own.rows), digests, outcome, shown)
    return Found(
        list(result.rows.values()),
        [identifier.text for identifier in result.person.identifiers],
        paths,
        list(result.doubtful.values()),
        "".join(result.person.names[:1]),
        list(map(RequestResult.of, listed)),
    )


def filter_by_ledger(
    ledger: str | Path,
    training_data: Paths,
    *,
    cleaned: str | Path,
    encoding: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Sequence[FoundRow]:
    """Write copies of files without the rows of anyone in a ledger, and return those rows.

    Args:
        ledger: The ledger, with its key beside it.
        training_data: Files or folders.
        cleaned: Where to write the copy. A folder, for several files.
        encoding: The encoding of text files. It is detected by default.
        overwrite: Whether `cleaned` may replace a file.
        progress: Receives progress and warnings.
    """
    from unlearner.data.people.cleaning import destinations, write_cleaned
    from unlearner.data.people.index import RowIndex

    log, progress = Ledger(ledger), progress or Progress()
    # A ledger that is missing or altered is refused before the files are read.
    log.requests()
    index = RowIndex(as_list(training_data), None, encoding)
    paths = destinations(index.files, cleaned, overwrite)
    require_apart(log.files, paths)
    index.read(progress)
    requests, results = log.match_rows(index, progress)
    for note in [*index.notes, *(note for result in results for note in result.notes)]:
        progress.warn(note)
    write_cleaned(index, requests, results, paths, overwrite, progress)
    return [index.found_row(at, f"Request {number}.") for at, number in requests.items()]
