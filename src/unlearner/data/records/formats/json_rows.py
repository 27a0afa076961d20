"""JSON and JSON Lines, told apart by their content."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.cells import JsonNumber, depth, is_blank
from unlearner.data.records.formats.grid import grid_table
from unlearner.data.records.layouts.messages import is_chat, messages_in
from unlearner.data.records.layouts.roles import Roles, recognise
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, column_key
from unlearner.data.records.wording import listed, quoted

Placed = tuple[str, Any]

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_VALUE_START = re.compile(r"[^\s,\ufeff]")


class _RepeatedKeys(dict[str, Any]):
    """An object that gives a key twice, where a plain dict would hide one value."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    return values if len(values) == len(pairs) else _RepeatedKeys(pairs)


# Numbers keep their spelling, and NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=JsonNumber,
    parse_float=JsonNumber,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)


def read_json(text: str, origin: str, columns: Columns) -> Table:
    table = Table(origin)
    values = _values(text, origin)
    first = list(islice(values, 2))
    rows: Iterable[Placed] = chain(first, values)
    if len(first) == 1:
        place, value = first[0]
        items = _unwrap(value, table, columns)
        rows = first if items is None else _numbered(items)
        if items and all(_is_flat_list(item) for item in items):
            return grid_table(origin, rows, columns)
    for place, value in rows:
        _add(table, place, value)
    return table


def _values(text: str, origin: str) -> Iterator[Placed]:
    """Each top-level value, whether or not it keeps to one line."""
    start = end = 0
    line = 1
    while opening := _VALUE_START.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
            brackets = text.count("[", start, end) + text.count("{", start, end)
            levels = depth(value) if brackets > limits.MAX_NESTING else 0
        except RecursionError:
            levels = limits.MAX_NESTING + 1
        except json.JSONDecodeError as error:
            raise InputError(_explain(error, origin, line, start)) from None
        if levels > limits.MAX_NESTING:
            raise InputError(
                f"{origin}, line {line}: nested deeper than the limit of "
                f"{limits.MAX_NESTING} levels."
            )
        yield f"line {line}", value


def _explain(error: json.JSONDecodeError, origin: str, line: int, start: int) -> str:
    excerpt = error.doc[error.pos : error.pos + 30].split("\n")[0]
    cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    where = f"line {error.lineno}, column {error.colno}"
    if error.lineno != line and error.doc[start] == "{":
        where += f", in the object that starts on line {line}"
    hint = " If the file is plain text, name it .txt." if error.pos == start else ""
    if excerpt.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        hint = " Remove the comma before it."
    elif excerpt.startswith(("//", "/*")):
        hint = " JSON has no comments."
    near = f"at {quoted(excerpt)}" if excerpt else "at the end"
    return f"{origin}, {where}: not valid JSON ({cause} {near}).{hint}"


def _numbered(items: list[Any]) -> Iterator[Placed]:
    return ((f"record {number}", item) for number, item in enumerate(items, 1))


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict) for item in value)


def _unwrap(value: Any, table: Table, columns: Columns) -> list[Any] | None:
    """The rows inside a file's only value, or None if that value is itself a row."""
    if isinstance(value, list):
        return None if is_chat(value) else value
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [value["columns"], *value["data"]]

    holders = [
        name
        for name, held in value.items()
        if isinstance(held, list) and any(isinstance(item, dict) for item in held[:1])
    ]
    if roles := recognise(value, columns):
        if not roles.conversation:
            return _transposed(value, roles, table.origin)
        chats = [name for name in holders if column_key(name) == roles.conversation]
        if not chats or is_chat(value[chats[0]]) or roles.replies:
            return None
    if len(holders) > 1:
        holders = [name for name in holders if recognise(value[name][0], columns)] or holders
    if len(holders) > 1:
        raise InputError(
            f"{table.origin}: it holds several lists of records ({listed(holders)}). "
            "Save the one to read as a file of its own."
        )
    if holders:
        if others := [name for name in value if name != holders[0]]:
            table.notes.append(f"Read the list {quoted(holders[0])}, not {listed(others)}.")
        return value[holders[0]]
    if all(isinstance(held, dict) for held in value.values()):
        first = next(iter(value.values()))
        if len(value) == 1 and not recognise(first, columns):
            return _unwrap(first, table, columns) or [first]
        return list(value.values())
    return None


def _transposed(value: dict[str, Any], roles: Roles, origin: str) -> list[Any] | None:
    """The rows of an object that holds a list, or an object by row number, for each column."""
    lead = next(held for name, held in value.items() if column_key(name) in roles.essential[:1])
    if not isinstance(lead, list | dict) or messages_in(lead):
        return None
    by_row = {
        name: held if isinstance(held, dict) else dict(enumerate(held))
        for name, held in value.items()
        if isinstance(held, list | dict)
    }
    if len({len(held) for name, held in by_row.items() if column_key(name) in roles.used}) > 1:
        raise InputError(f"{origin}: the columns {listed(by_row)} differ in length.")
    indices = lead if isinstance(lead, dict) else range(len(lead))
    limits.enforce(len(indices) * len(by_row), limits.MAX_CELLS, "cells", origin)
    return [{name: held.get(index) for name, held in by_row.items()} for index in indices]


def _add(table: Table, place: str, value: Any) -> None:
    if isinstance(value, dict):
        table.add_named(place, value.pairs if isinstance(value, _RepeatedKeys) else value.items())
    elif is_chat(value):
        table.add_named(place, [("messages", value)])
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for inner_place, item in _numbered(value):
            _add(table, f"{place}, {inner_place}", item)
    elif isinstance(value, str) and not is_blank(value):
        table.add_named(place, [("text", value)])
    elif not is_blank(value):
        raise InputError(f"{table.origin}, {place}: a record should be an object or a string.")
