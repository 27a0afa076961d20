"""Find the header in rows of cells, below any title, and use it to name the cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice
from statistics import median_high
from typing import Any, NamedTuple

from unlearner.core.errors import InputError
from unlearner.core.wording import counted, quoted
from unlearner.data.records import limits
from unlearner.data.records.cells import is_blank, number_text
from unlearner.data.records.layouts.roles import recognise
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Row, Table, column_key

_LOOKS_LIKE_DATA = re.compile(r"@|\d{3}|^[\d.,-]+$")


class GridRow(NamedTuple):
    """A row whose cells have no column names yet. `place` describes it in messages."""

    place: str
    cells: Sequence[Any]
    position: Any = None


class HeaderMatch(IntEnum):
    """How well a row's words match the column names of a known layout."""

    NONE = 0
    TEXT = 1
    """Only one word matches, such as "text"."""
    FULL = 2


class Header(NamedTuple):
    """A candidate for the header row. `width` is the number of its non-empty cells."""

    position: int
    match: HeaderMatch
    cells: Sequence[Any]
    width: int


class QuotingError(InputError):
    """A cell is quoted wrongly, or was split because it has no quotes."""


def non_empty(rows: Iterable[GridRow]) -> Iterator[GridRow]:
    return (row for row in rows if not all(map(is_blank, row.cells)))


def find_header(top: Sequence[GridRow], columns: Columns) -> Header:
    """The first row that names a layout. If none does, the first row that is mostly filled."""
    candidates = [
        Header(position, _header_match(row.cells, columns), row.cells, len(_texts(row.cells)))
        for position, row in enumerate(top)
    ]
    full = max(2, median_high([header.width for header in candidates] or [0]) // 2 + 1)
    return max(
        (header for header in candidates if not _is_data(header, top, columns)),
        key=lambda header: (header.match, 0 if header.match else min(header.width, full)),
        default=Header(0, HeaderMatch.NONE, (), 0),
    )


def _is_data(header: Header, top: Sequence[GridRow], columns: Columns) -> bool:
    """Whether this is a data row that happens to contain "text", or "input" and "output"."""
    if not (header.match and header.position) or columns.named or columns.is_first_row:
        return False
    *above, own = (_texts(row.cells) for row in top[: header.position + 1])
    if header.width == 1 and all(len(row) == 1 for row in above):
        # A single word above it could be either a title or the name of the only column.
        return column_key(own[0]) != "text" or above[0][0].isidentifier()
    if header.match is HeaderMatch.TEXT:
        return any(len(row) > 1 and len(row) >= header.width - 1 for row in above)
    as_wide = sum(len(row) >= header.width for row in above)
    has_values = any(map(_LOOKS_LIKE_DATA.search, own))
    return (as_wide > 0 and has_values) or (as_wide > 1 and header.width > 2)


def _texts(cells: Sequence[Any]) -> list[str]:
    return list(filter(None, map(_name, cells)))


def _header_match(cells: Sequence[Any], columns: Columns) -> HeaderMatch:
    if columns.is_first_row:
        return HeaderMatch.FULL if columns.is_first_row(_texts(cells)) else HeaderMatch.NONE
    if not (roles := recognise(_names(cells), columns)):
        return HeaderMatch.NONE
    is_one_word = len(roles.used) == 1 and roles.conversation not in ("messages", "conversations")
    return HeaderMatch.TEXT if is_one_word and not columns.named else HeaderMatch.FULL


def _names(cells: Sequence[Any]) -> list[str]:
    return [_name(cell) or f"column {number}" for number, cell in enumerate(cells, 1)]


def _name(cell: Any) -> str:
    if isinstance(cell, float):
        return number_text(cell)
    return "" if cell is None else str(cell).strip()


def grid_table(table: Table, rows: Iterable[GridRow], columns: Columns) -> Table:
    """Give the table these rows, named by the header among them, and return it."""
    remaining = non_empty(rows)
    top = list(islice(remaining, limits.HEADER_SEARCH_ROWS))
    if not top:
        return table
    position, match, header, _ = find_header(top, columns)
    first_row = position + 1
    if not match and columns.is_data_row and columns.is_data_row(_texts(header)):
        first_row, header = position, [""] * len(header)
    above = [text for row in top[:first_row] for text in _texts(row.cells)]
    table.other_text += above
    if position:
        skipped = counted(position, "row")
        table.notes.append(f"Skipped {skipped} above the header, starting {quoted(above[0])}.")
    keys = table.set_header(_names(header))
    table.stream = _named_rows(table, keys, header, chain(top[first_row:], remaining))
    return table


def require_width(row: GridRow, width: int, origin: str) -> None:
    if not all(map(is_blank, row.cells[width:])):
        raise QuotingError(
            f"{origin}, {row.place}: {len(row.cells)} cells under a header of {width}. "
            "Put double quotes around text that contains the separator."
        )


def _named_rows(
    table: Table, keys: list[str], header: Sequence[Any], rows: Iterable[GridRow]
) -> Iterator[Row]:
    repeats = 0
    unused = {key for key, cell in zip(keys, header, strict=True) if is_blank(cell)}
    for row in rows:
        if len(row.cells) > len(keys):
            require_width(row, len(keys), table.origin)
        if len(keys) > 1 and _is_header_again(row.cells, header):
            repeats += 1
            continue
        cells = dict(zip(keys, row.cells, strict=False))
        if unused:
            unused = {key for key in unused if is_blank(cells.get(key))}
        yield Row(f"{table.origin}, {row.place}", cells, row.position)
    if repeats:
        table.notes.append(f"Skipped {counted(repeats, 'repeat')} of the header.")
    for key in unused:
        table.names.pop(key, None)


def _is_header_again(cells: Sequence[Any], header: Sequence[Any]) -> bool:
    # Concatenated files have a byte-order mark before each header.
    return cells[1:] == header[1:] and str(cells[0]).lstrip("\ufeff") == str(header[0])
