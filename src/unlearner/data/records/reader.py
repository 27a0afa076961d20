"""Read a file, a folder or a dataset, check every row, and turn it into records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.core.wording import counted, itemised, listed
from unlearner.data.records import limits
from unlearner.data.records.cells import RowError, Unreadable, is_blank
from unlearner.data.records.files import locate, open_tables
from unlearner.data.records.layouts.choices import ChoiceQuestion, right_options
from unlearner.data.records.layouts.roles import Roles, UnclearColumnsError, assign_roles, recognise
from unlearner.data.records.layouts.row import RowParser
from unlearner.data.records.record import Columns, Record, RecordSet
from unlearner.data.records.selection import Selection
from unlearner.data.records.table import Row, Table, adding_encoding_note, column_key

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
                built = _build_records(table, columns, selection)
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
    source: str | Path,
    is_first_row: Callable[[Sequence[str]], bool] | None = None,
    encoding: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Table]:
    """The non-empty tables of a source, for a caller that interprets the columns itself.

    Args:
        source: As for `read_records`.
        is_first_row: Whether some cells are a table's first row. Rows above that are skipped.
        encoding: The encoding of text files. By default, it is detected.
        warn: Told what was skipped or assumed.
    """
    columns = Columns(is_first_row=is_first_row)
    files, _ = locate(str(source))

    def read() -> list[Table]:
        per_file = (open_tables(*file, columns, encoding) for file in files)
        return [table for tables in per_file for table in tables if table.load().rows]

    if not (tables := limits.within_memory(read, str(source))):
        raise InputError(f"{source}: it has no rows.")
    for note in (note for table in tables for note in table.notes_with_origin()):
        warn(note)
    return tables


def records_by_row(
    table: Table, columns: Columns, needs_layout: bool
) -> tuple[list[list[Record]], tuple[str, ...]]:
    """Each row's records, and notes. A row that cannot be used gets a note and no records.

    If the columns match no layout, that is an error with `needs_layout`, and otherwise a note.
    """
    numbered = replace(table, rows=[row._replace(position=at) for at, row in enumerate(table.rows)])
    by_row: list[list[Record]] = [[] for _ in table.rows]
    positions: list[int] = []
    try:
        built = _build_records(numbered, columns, Selection(columns.where), positions)
    except UnclearColumnsError:
        if needs_layout:
            raise
        return by_row, (f"No layout was recognised among {listed(table.names.values())}.",)
    for position, record in zip(positions, built.records, strict=True):
        by_row[position].append(record)
    return by_row, built.notes


def _build_records(
    table: Table, columns: Columns, selection: Selection, positions: list[int] | None = None
) -> RecordSet:
    """The records of a table. Raises `InputError` if any row cannot be used.

    If `positions` is given, bad rows are skipped instead, and the position of each record's row is
    appended to it.
    """
    # SQuAD nests its questions inside paragraphs, and those inside articles.
    table = _flattened(_flattened(table, "paragraphs", "paragraph"), "qas", "question")
    records: list[Record] = []
    # By record index. A multiple-choice answer can be read only together with the others.
    asked: dict[Roles, dict[int, ChoiceQuestion]] = {}
    used: dict[tuple[Roles, bool], None] = {}
    sources_by_note: dict[str, list[str]] = {}
    problems, has_reply = [], False
    for row, position in _rows(table, Columns() if table.is_document else columns):
        try:
            own = row.records()
            if row.question:
                asked.setdefault(row.roles, {})[len(records)] = row.question
            selected = selection.matches(table, row.source, row.cells)
        except RowError as error:
            problems.append(f"{row.source}: {error}")
            continue
        records += own if selected else [replace(record, selected=False) for record in own]
        if positions is not None:
            positions += [position] * len(own)
        used[row.roles, row.is_conversation] = None
        has_reply |= row.has_reply
        for note in row.notes:
            sources_by_note.setdefault(note, []).append(row.source)
    notes = list(table.notes)
    if problems and positions is not None:
        notes.append(f"Could not read {counted(len(problems), 'row')} as records: {problems[0]}.")
    elif len(problems) > 1:
        raise InputError(f"{len(problems):,} rows cannot be used:{itemised(problems)}")
    elif problems:
        raise InputError(f"{problems[0]}.")
    elif used and not has_reply and positions is None:
        first = table.rows[0].source
        raise InputError(f"{first}: the conversation has no reply from the assistant.")

    for questions in asked.values():
        picked, how = right_options(list(questions.values()), columns.answer_format, table.origin)
        for position, right in zip(questions, picked, strict=True):
            records[position] = replace(records[position], completion=right)
        notes += how
    for note, sources in sources_by_note.items():
        notes.append(f"{note}, in {counted(len(sources), 'place')}, first {sources[0]}.")
    read = {key for roles, _ in used for key in roles.used}
    read |= {column_key(column) for column, _ in columns.where}
    if ignored := [name for key, name in table.names.items() if key not in read]:
        notes.append(f"Ignored the column{'s' if len(ignored) > 1 else ''} {listed(ignored)}.")
    if table.is_document and columns.named:
        notes.append("Read as plain text, since it has none of the columns named.")
    names = dict.fromkeys(_layout_name(table, *layout) for layout in used)
    return RecordSet(tuple(records), ", ".join(names), tuple(notes))


def _rows(table: Table, columns: Columns) -> Iterator[tuple[RowParser, int]]:
    """A parser for each row. A row that lacks the table's usual columns may have another layout."""

    def checked(roles: Roles | None) -> Roles | None:
        if roles and (repeated := [table.names[k] for k in roles.used if k in table.repeated]):
            raise InputError(f"{table.origin}: more than one column is named {listed(repeated)}.")
        return roles

    @cache
    def layout_of(keys: frozenset[str], has_named: bool) -> Roles | None:
        options = columns if has_named else Columns(answers_optional=columns.answers_optional)
        return checked(recognise((table.names[k] for k in table.names if k in keys), options))

    named = set(map(column_key, columns.named))
    try:
        usual, unclear = checked(assign_roles(table.names, columns)), ""
    except UnclearColumnsError as error:
        usual, unclear = None, f"{table.origin}: {error}"
    if not named <= table.names.keys():
        raise UnclearColumnsError(unclear)
    essential = usual.essential if usual else ()
    for source, cells, position in table.rows:
        roles, empty = usual, [key for key in essential if is_blank(cells.get(key))]
        # One empty cell among filled ones is a mistake in the row, and not another layout.
        if len(empty) == len(essential) or any(cells.get(key) is None for key in empty):
            filled = frozenset(key for key, value in cells.items() if not is_blank(value))
            roles = layout_of(filled, not named.isdisjoint(cells)) or usual
        if not roles:
            raise UnclearColumnsError(unclear)
        if not _is_padding(row := RowParser(table, roles, source, cells)):
            yield row, position


def _is_padding(row: RowParser) -> bool:
    """True of a row that has only unreadable formulas, filled down in a column that is not used."""
    return Unreadable in map(type, row.cells.values()) and all(
        is_blank(value) or (isinstance(value, Unreadable) and key not in row.roles.used)
        for key, value in row.cells.items()
    )


def _layout_name(table: Table, roles: Roles, is_conversation: bool) -> str:
    if roles.choices:
        return "multiple choice"
    if is_conversation or roles.conversation:
        return "conversation"
    keys = filter(None, (roles.prompt, roles.prompt_input, *roles.replies))
    return "text" if roles.text else "/".join(table.names[key].lower() for key in keys)


def _flattened(table: Table, key: str, noun: str) -> Table:
    """Turn each object that is listed in a column into a row of its own, called `noun`."""
    if key not in table.names or not any(_lists_objects(row.cells.get(key)) for row in table.rows):
        return table
    names = {other: name for other, name in table.names.items() if other != key}
    rows = []
    for source, cells, position in table.rows:
        if not _lists_objects(cells.get(key)) and cells.get(key) != []:
            rows.append(Row(source, cells, position))
            continue
        outer = {other: value for other, value in cells.items() if other != key}
        for number, item in enumerate(cells[key], 1):
            names |= {column_key(name): name for name in item}
            inner = {column_key(name): value for name, value in item.items()}
            rows.append(Row(f"{source}, {noun} {number}", outer | inner, position))
    return replace(table, names=names, rows=rows)


def _lists_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)
