"""Check every row of a table and turn it into records."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from unlearner.core.errors import InputError
from unlearner.data.records.cells import RowError, Unreadable, is_blank
from unlearner.data.records.layouts.choices import Question, read_options, right_options
from unlearner.data.records.layouts.nested import flattened
from unlearner.data.records.layouts.roles import Roles, UnclearColumnsError, assign_roles
from unlearner.data.records.layouts.row import Row
from unlearner.data.records.record import Columns, Record, RecordSet
from unlearner.data.records.selection import Selection
from unlearner.data.records.table import Cells, Table, column_key
from unlearner.data.records.wording import counted, itemised, listed


@dataclass(slots=True)
class _Asked:
    """A multiple-choice row, whose answer can be read only together with the others'."""

    position: int
    question: Question
    selected: bool


def build_records(table: Table, columns: Columns, selection: Selection) -> RecordSet:
    table = flattened(table)
    layouts = _Layouts(table, Columns() if table.is_document else columns)
    records: list[Record] = []
    asked: dict[Roles, list[_Asked]] = {}
    used: dict[tuple[Roles, bool], None] = {}
    counts: Counter[str] = Counter()
    first_places: dict[str, str] = {}
    problems, has_reply = [], False
    for source, cells in table.rows:
        row = Row(table, layouts.of(cells), source, cells)
        if _is_padding(row):
            continue
        try:
            question = _question(row) if row.roles.choices else None
            own = [Record("", "")] if question else row.records()
            selected = selection.matches(table, source, cells)
        except RowError as error:
            problems.append(f"{source}: {error}")
            continue
        if question:
            asked.setdefault(row.roles, []).append(_Asked(len(records), question, selected))
        records += own if selected else [replace(record, selected=False) for record in own]
        used[row.roles, row.is_conversation] = None
        has_reply |= row.has_reply
        for note in row.notes:
            counts[note] += 1
            first_places.setdefault(note, source)
    if used and not has_reply and not problems:
        problems = [f"{table.rows[0][0]}: the conversation has no reply from the assistant"]
    if len(problems) == 1:
        raise InputError(f"{problems[0]}.")
    if problems:
        raise InputError(f"{len(problems):,} rows cannot be used:{itemised(problems)}")

    notes = list(table.notes)
    for roles, rows in asked.items():
        notes += _answer(table, roles, columns, rows, records)
    for note, count in counts.items():
        notes.append(f"{note}, in {counted(count, 'place')}, first {first_places[note]}.")
    read = {key for roles, _ in used for key in roles.used}
    read |= {column_key(column) for column, _ in columns.where}
    if ignored := [name for key, name in table.names.items() if key not in read]:
        notes.append(f"Ignored the column{'s' * (len(ignored) > 1)} {listed(ignored)}.")
    if table.is_document and columns.named:
        notes.append("Read as plain text, since it has none of the columns named.")
    names = dict.fromkeys(_layout_name(table, *layout) for layout in used)
    return RecordSet(tuple(records), ", ".join(names), tuple(notes))


class _Layouts:
    """A row has the table's layout, unless it lacks those columns and has another's."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self._table, self._columns = table, columns
        self._by_keys: dict[frozenset[str], Roles | None] = {}
        self._usual: Roles | None = None
        self._unclear = ""
        try:
            self._usual = self._assigned(table.names, columns)
        except UnclearColumnsError as error:
            self._unclear = f"{table.origin}: {error}"
        self._essential = self._usual.essential if self._usual else ()
        if any(column_key(name) not in table.names for name in columns.named):
            raise InputError(self._unclear)

    def of(self, cells: Cells) -> Roles:
        empty = [key for key in self._essential if is_blank(cells.get(key))]
        # One empty cell among full ones is a mistake in the row, not another layout.
        is_other = len(empty) == len(self._essential) or any(cells.get(k) is None for k in empty)
        if roles := (is_other and self._own(cells)) or self._usual:
            return roles
        raise InputError(self._unclear)

    def _own(self, cells: Cells) -> Roles | None:
        keys = frozenset(key for key, value in cells.items() if not is_blank(value))
        if keys not in self._by_keys:
            names = {key: name for key, name in self._table.names.items() if key in keys}
            columns = self._columns
            if not any(column_key(name) in cells for name in columns.named):
                columns = Columns(answers_optional=columns.answers_optional)
            self._by_keys[keys] = None
            with suppress(UnclearColumnsError):
                self._by_keys[keys] = self._assigned(names, columns)
        return self._by_keys[keys]

    def _assigned(self, names: dict[str, str], columns: Columns) -> Roles:
        roles, table = assign_roles(names, columns), self._table
        if repeated := [table.names[key] for key in roles.used if key in table.repeated]:
            raise InputError(f"{table.origin}: more than one column is named {listed(repeated)}.")
        return roles


def _is_padding(row: Row) -> bool:
    """Formulas are often filled down, in a column that is not read, past the last record."""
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


def _question(row: Row) -> Question:
    roles = row.roles
    prompt = row.required(roles.prompt)
    holder = ", ".join(row.table.names[key] for key in roles.choices)
    options, labels = read_options([row.cells.get(key) for key in roles.choices], holder)
    answers = [row.optional(key) for key in roles.answers]
    return Question(row.source, prompt, row.optional(roles.system), options, labels, answers)


def _answer(
    table: Table, roles: Roles, columns: Columns, rows: list[_Asked], records: list[Record]
) -> list[str]:
    """Put the rows' records in their places, and return notes on how the answers were read."""
    names, questions = [table.names[key] for key in roles.answers], [row.question for row in rows]
    picked, notes = right_options(questions, names, columns.answer_format, table.origin)
    for row, question, right in zip(rows, questions, picked, strict=True):
        options = tuple(filter(None, question.options))
        records[row.position] = Record(
            question.prompt, right, question.system, options, (), row.selected, question.source
        )
    return notes
