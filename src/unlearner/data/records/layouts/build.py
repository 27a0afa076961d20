"""Check every row of a table and turn it into records."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from unlearner.data.errors import InputError
from unlearner.data.records.cells import RowError, cell_structure, cell_text, required_text
from unlearner.data.records.layouts.choices import Question, read_options, right_options
from unlearner.data.records.layouts.conversation import chat_records, is_chat
from unlearner.data.records.layouts.roles import Roles, UnclearColumnsError, assign_roles
from unlearner.data.records.record import Columns, Record, RecordSet
from unlearner.data.records.table import Cells, Table, column_key
from unlearner.data.records.wording import counted, itemised, listed, quoted

Row = TypeVar("Row")


def build_records(table: Table, columns: Columns) -> RecordSet:
    try:
        roles = assign_roles(table.names, Columns() if table.is_document else columns)
    except UnclearColumnsError as error:
        raise InputError(f"{table.origin}: {error}") from None
    if repeated := [table.names[key] for key in roles.used if key in table.repeated]:
        raise InputError(f"{table.origin}: more than one column is named {listed(repeated)}.")

    notes = list(table.notes)
    if roles.text:
        layout, records = "text", _passages(table, roles)
    elif roles.choices:
        layout, records = "multiple choice", _multiple_choice(table, roles, columns, notes)
    elif roles.conversation or is_chat(table.rows[0][1].get(roles.prompt)):
        layout, records = "conversation", _conversations(table, roles, notes)
    else:
        keys = filter(None, (roles.prompt, roles.prompt_input, roles.completion))
        layout, records = "/".join(table.names[key].lower() for key in keys), _pairs(table, roles)

    used = {*roles.used, *(column_key(column) for column, _ in columns.where)}
    if ignored := [name for key, name in table.names.items() if key not in used]:
        notes.append(f"Ignored the column{'s' * (len(ignored) > 1)} {listed(ignored)}.")
    if table.is_document and columns.named:
        notes.append("Read as plain text, since it has none of the columns named.")
    return RecordSet(tuple(records), layout, tuple(notes))


def _each_row(table: Table, convert: Callable[[str, Cells], Row]) -> list[Row]:
    converted, problems = [], []
    for source, cells in table.rows:
        try:
            converted.append(convert(source, cells))
        except RowError as error:
            problems.append(f"{source}: {error}")
    if len(problems) == 1:
        raise InputError(f"{problems[0]}.")
    if problems:
        raise InputError(f"{len(problems):,} rows cannot be used:{itemised(problems)}")
    return converted


def _required(table: Table, cells: Cells, key: str) -> str:
    if key not in cells:
        raise RowError(f"{quoted(table.names[key])} is missing")
    return required_text(cells.get(key), table.names[key])


def _optional(table: Table, cells: Cells, key: str) -> str:
    return cell_text(cells.get(key), table.names[key]) if key else ""


def _passages(table: Table, roles: Roles) -> list[Record]:
    def convert(source: str, cells: Cells) -> Record:
        return Record("", _required(table, cells, roles.text), source=source)

    return _each_row(table, convert)


def _pairs(table: Table, roles: Roles) -> list[Record]:
    def convert(source: str, cells: Cells) -> Record:
        prompt = _required(table, cells, roles.prompt)
        if extra := _optional(table, cells, roles.prompt_input):
            prompt = f"{prompt}\n\n{extra}"
        completion = _required(table, cells, roles.completion) if roles.completion else ""
        return Record(prompt, completion, _optional(table, cells, roles.system), source=source)

    return _each_row(table, convert)


def _conversations(table: Table, roles: Roles, notes: list[str]) -> list[Record]:
    left_out: list[str] = []

    def convert(source: str, cells: Cells) -> list[Record]:
        if key := roles.conversation:
            messages = cell_structure(cells.get(key), table.names[key])
        else:
            prompt = cell_structure(cells.get(roles.prompt), table.names[roles.prompt])
            reply = cells.get(roles.completion)
            if not is_chat(reply):
                reply = [{"role": "assistant", "content": reply}]
            messages = [*prompt, *(reply or [])]
        return chat_records(messages, _optional(table, cells, roles.system), source, left_out)

    chats = _each_row(table, convert)
    for what, count in Counter(left_out).items():
        notes.append(f"Left out {what}, in {counted(count, 'place')}.")
    return [record for chat in chats for record in chat]


def _multiple_choice(
    table: Table, roles: Roles, columns: Columns, notes: list[str]
) -> list[Record]:
    holder = ", ".join(table.names[key] for key in roles.choices)

    def convert(source: str, cells: Cells) -> Question:
        prompt = _required(table, cells, roles.prompt)
        options, labels = read_options([cells.get(key) for key in roles.choices], holder)
        answers = [_optional(table, cells, key) for key in roles.answers]
        system = _optional(table, cells, roles.system)
        return Question(source, prompt, system, options, labels, answers)

    questions = _each_row(table, convert)
    names = [table.names[key] for key in roles.answers]
    picked, findings = right_options(questions, names, columns.answer_format, table.origin)
    notes.extend(findings)
    return [
        Record(row.prompt, right, row.system, tuple(filter(None, row.options)), source=row.source)
        for row, right in zip(questions, picked, strict=True)
    ]
