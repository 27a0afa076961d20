"""JSON and JSON Lines. The content decides which of the two a file is."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from unlearner.core.errors import InputError
from unlearner.core.wording import listed, quoted
from unlearner.data.records import limits
from unlearner.data.records.cells import JsonNumber, depth, is_blank
from unlearner.data.records.formats.decoding import TextFile
from unlearner.data.records.formats.grid import GridRow, grid_table
from unlearner.data.records.layouts.conversations import is_chat, messages_in
from unlearner.data.records.layouts.roles import Roles, recognise
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Row, Table, column_key

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_VALUE_START = re.compile(r"[^\s,\ufeff]")
_LONGEST_TOKEN = len("-Infinity") + 3
"""An error this near the end of a chunk may be a word or an escape that the next chunk finishes."""
_READ_AHEAD_FACTOR = 4
"""The buffer grows by this multiple of an unfinished value, so that parsing takes linear time."""


class _RepeatedKeys(dict[str, Any]):
    """An object that has a key twice. `pairs` has all values, where a dict would lose one."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    return values if len(values) == len(pairs) else _RepeatedKeys(pairs)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=JsonNumber,
    parse_float=JsonNumber,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)
"""Keeps numbers as text, and reads NaN as empty, because pandas writes an empty cell that way."""


def read_json(text: TextFile, columns: Columns) -> Table:
    table = Table(text.origin)
    values = _values(text)
    first = list(islice(values, 2))
    items: Iterable[GridRow] = chain(first, values)
    if len(first) == 1 and (inner := _unwrap(first[0].cells, table, columns)) is not None:
        items = [
            GridRow(f"record {number}", item, key)
            for number, (key, item) in enumerate(inner.items(), 1)
        ]
        if items and all(_is_flat_list(item) for item in inner.values()):
            return grid_table(table, items, columns)
    table.stream = (row for item in items for row in _rows(table, *item))
    return table


def _values(file: TextFile) -> Iterator[GridRow]:
    """Each top-level value, with its first and last line number."""
    chunks = file.chunks()
    text, end, line = "", 0, 1
    while True:
        opening = _VALUE_START.search(text, end)
        start = opening.start() if opening else len(text)
        line += text.count("\n", end, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
            brackets = text.count("[", start, end) + text.count("{", start, end)
            levels = depth(value) if brackets > limits.MAX_NESTING else 0
        except RecursionError:
            levels = limits.MAX_NESTING + 1
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or len(text) - error.pos < _LONGEST_TOKEN
            if is_cut and (more := _read_more(chunks, _READ_AHEAD_FACTOR * (len(text) - start))):
                text, end = text[start:] + more, 0
                continue
            if not opening:
                return
            raise InputError(_explain(error, file.origin, line, start)) from None
        if levels > limits.MAX_NESTING:
            raise InputError(
                f"{file.origin}, line {line}: nested deeper than the limit of "
                f"{limits.MAX_NESTING} levels."
            )
        first, line = line, line + text.count("\n", start, end)
        yield GridRow(f"line {first}", value, (first, line))


def _read_more(chunks: Iterator[str], characters: int) -> str:
    taken = []
    for chunk in chunks:
        taken.append(chunk)
        if (characters := characters - len(chunk)) < 0:
            break
    return "".join(taken)


def _explain(error: json.JSONDecodeError, origin: str, line: int, start: int) -> str:
    excerpt = error.doc[error.pos : error.pos + 30].split("\n")[0]
    cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    error_line = line + error.doc.count("\n", start, error.pos)
    where = f"line {error_line}, column {error.colno}"
    if error_line != line and error.doc[start] == "{":
        where += f", in the object that starts on line {line}"
    hint = " If the file is plain text, name it .txt." if error.pos == start else ""
    if excerpt.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        hint = " Remove the comma before it."
    elif excerpt.startswith(("//", "/*")):
        hint = " JSON has no comments."
    near = f"at {quoted(excerpt)}" if excerpt else "at the end"
    return f"{origin}, {where}: not valid JSON ({cause} {near}).{hint}"


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict) for item in value)


def _unwrap(
    value: Any, table: Table, columns: Columns, path: tuple[str, ...] = ()
) -> dict[Any, Any] | None:
    """The rows inside a file's only value, by their keys, or None if that value is itself a row.

    Sets `table.json_paths`. `path` leads to the value.
    """
    if isinstance(value, list) and not is_chat(value):
        table.json_paths = [path]
        return dict(enumerate(value))
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        # This is pandas' "split" layout.
        lists = [name for name in ("data", "index") if isinstance(value.get(name), list)]
        table.json_paths = [(*path, name) for name in lists]
        table.other_text += [str(child) for name, child in value.items() if name not in lists]
        return {None: value["columns"], **dict(enumerate(value["data"]))}

    list_keys = [
        name
        for name, child in value.items()
        if isinstance(child, list) and any(isinstance(item, dict) for item in child[:1])
    ]
    if roles := recognise(value, columns):
        if not roles.conversation:
            return _transposed(value, roles, table, path)
        chats = [name for name in list_keys if column_key(name) == roles.conversation]
        if not chats or is_chat(value[chats[0]]) or roles.replies:
            return None
    if len(list_keys) > 1:
        list_keys = [name for name in list_keys if recognise(value[name][0], columns)] or list_keys
    if len(list_keys) > 1:
        raise InputError(
            f"{table.origin}: it contains several lists of records ({listed(list_keys)}). "
            "Save the one to read as a file of its own."
        )
    if list_keys:
        if others := [name for name in value if name != list_keys[0]]:
            table.notes.append(f"Read the list {quoted(list_keys[0])}, not {listed(others)}.")
            table.other_text += [str(value[name]) for name in others]
        table.json_paths = [(*path, list_keys[0])]
        return dict(enumerate(value[list_keys[0]]))
    if not all(isinstance(child, dict) for child in value.values()):
        return None
    name, first = next(iter(value.items()))
    is_wrapper = len(value) == 1 and not recognise(first, columns)
    if is_wrapper and (inner := _unwrap(first, table, columns, (*path, name))):
        return inner
    table.json_paths = [path]
    return value


def _transposed(
    value: dict[str, Any], roles: Roles, table: Table, path: tuple[str, ...]
) -> dict[Any, Any] | None:
    """The rows of an object that has one entry for each column, as pandas writes it."""
    first = next(child for name, child in value.items() if column_key(name) in roles.essential[:1])
    if not isinstance(first, list | dict) or messages_in(first):
        return None
    by_row = {
        name: child if isinstance(child, dict) else dict(enumerate(child))
        for name, child in value.items()
        if isinstance(child, list | dict)
    }
    if len({len(child) for name, child in by_row.items() if column_key(name) in roles.used}) > 1:
        raise InputError(f"{table.origin}: the columns {listed(by_row)} differ in length.")
    indices = first if isinstance(first, dict) else range(len(first))
    limits.enforce(len(indices) * len(by_row), limits.MAX_CELLS, "cells", table.origin)
    table.json_paths = [(*path, name) for name in by_row]
    table.other_text += [str(child) for name, child in value.items() if name not in by_row]
    return {index: {name: child.get(index) for name, child in by_row.items()} for index in indices}


def _rows(table: Table, place: str, value: Any, position: Any) -> Iterator[Row]:
    source = f"{table.origin}, {place}"
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, _RepeatedKeys) else value.items()
        yield Row(source, table.named_cells(pairs), position)
    elif is_chat(value):
        yield Row(source, table.named_cells([("messages", value)]), position)
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value, 1):
            yield from _rows(table, f"{place}, record {number}", item, position)
    elif isinstance(value, str) and not is_blank(value):
        yield Row(source, table.named_cells([("text", value)]), position)
    elif not is_blank(value):
        raise InputError(f"{source}: a record should be an object or a string.")
