"""Read a file, a folder or a dataset into records."""

from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.core.wording import listed
from unlearner.data.records import limits
from unlearner.data.records.files import open_tables
from unlearner.data.records.layouts.build import build_records
from unlearner.data.records.record import Columns, Record, RecordSet
from unlearner.data.records.selection import Selection
from unlearner.data.records.sources import locate
from unlearner.data.records.table import Table, adding_encoding_note

_DEFAULT_COLUMNS = Columns()


def read_records(
    source: str | Path, columns: Columns = _DEFAULT_COLUMNS, *, encoding: str | None = None
) -> RecordSet:
    """Read and check every row.

    Args:
        source: A file, a folder, a sheet such as "book.xlsx:Sheet", or a Hugging Face dataset.
        columns: Which columns to read. By default, they are recognised from their names.
        encoding: The encoding of text files. By default, it is detected.

    Raises:
        InputError: If a row cannot be used. The message names the file, the row and the cause.
    """
    return limits.within_memory(lambda: _read_records(str(source), columns, encoding), str(source))


def _read_records(source: str, columns: Columns, encoding: str | None) -> RecordSet:
    files, notes = locate(source)
    selection = Selection(columns.where)
    records: list[Record] = []
    layouts: dict[str, None] = {}
    origins_by_note: dict[str, list[str]] = {}
    encodings: dict[str, None] = {}
    encoding_notes: list[str] = []
    header = ""
    for path, origin, sheet in files:
        before = len(records)
        for table in open_tables(path, origin, sheet, columns, encoding):
            if not table.load().rows:
                header = listed(table.names.values())
                continue
            with adding_encoding_note(table.encoding_notes):
                built = build_records(table, columns, selection)
            records.extend(built.records)
            encodings[table.encoding] = None
            encoding_notes += table.encoding_notes
            limits.enforce(len(records), limits.MAX_ROWS, "rows", source)
            layouts |= dict.fromkeys(built.layout.split(", "))
            for note in [*table.encoding_notes, *built.notes]:
                origins_by_note.setdefault(note, []).append(table.origin)
        if len(records) == before:
            origins_by_note.setdefault("Contains no records.", []).append(origin)
    if not records:
        cause = f"it has only a header ({header})" if header else "it is empty"
        cause = "no row has an answer" if layouts else cause
        raise InputError(f"{source}: no records, since {cause}.")
    with adding_encoding_note(encoding_notes):
        selection.require_every_value(source)

    for note, (origin, *others) in origins_by_note.items():
        where = f"{origin} and {len(others):,} more" if others else origin
        notes.append(note if where == source else f"{where}: {note}")
    notes += selection.notes()
    used = ", ".join(filter(None, encodings))
    return RecordSet(tuple(records), ", ".join(layouts), tuple(notes), used)


def read_all_tables(
    source: str | Path, columns: Columns = _DEFAULT_COLUMNS, encoding: str | None = None
) -> list[Table]:
    """The non-empty tables of a source, for a caller that interprets the columns itself."""
    files, _ = locate(str(source))

    def read() -> list[Table]:
        per_file = (open_tables(*file, columns, encoding) for file in files)
        return [table for tables in per_file for table in tables if table.load().rows]

    if tables := limits.within_memory(read, str(source)):
        return tables
    raise InputError(f"{source}: it has no rows.")
