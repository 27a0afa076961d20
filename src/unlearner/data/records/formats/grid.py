"""Find the header in rows of cells, below any title, and name the cells by it."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain, islice
from typing import Any, NamedTuple

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.cells import is_blank, number_text
from unlearner.data.records.layouts.roles import recognise
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, column_key
from unlearner.data.records.wording import counted, quoted

GridRow = tuple[str, Sequence[Any]]
"""A row's place in its file, and its cells."""

_VALUE = re.compile(r"@|\d{3}|^[\d.,-]+$")


class Fit(IntEnum):
    """How sure a row's words make it that the row is the header."""

    NONE = 0
    TEXT = 1
    FULL = 2


class Header(NamedTuple):
    position: int
    fit: Fit
    cells: Sequence[Any]
    width: int


class QuotingError(InputError):
    """A cell that is badly quoted, or split for want of quotes."""


def filled(rows: Iterable[GridRow]) -> Iterable[GridRow]:
    return (row for row in rows if not all(map(is_blank, row[1])))


def find_header(top: Sequence[GridRow], columns: Columns) -> Header:
    """The first row that names a layout or, failing that, the first that is full."""
    candidates = [
        Header(position, _fit(cells, columns), cells, sum(not is_blank(cell) for cell in cells))
        for position, (_, cells) in enumerate(top)
    ]
    plausible = [header for header in candidates if not _is_data(header, top, columns)]
    return max(
        plausible,
        key=lambda header: (header.fit, 0 if header.fit else min(header.width, 2)),
        default=Header(0, Fit.NONE, (), 0),
    )


def _is_data(header: Header, top: Sequence[GridRow], columns: Columns) -> bool:
    """Whether a row under the real header only happens to say "text", or "input" and "output"."""
    if not (header.fit and header.position) or columns.named or columns.opens_table:
        return False
    *above, own = (_texts(cells) for _, cells in top[: header.position + 1])
    if header.width == 1 and all(len(row) == 1 for row in above):
        # One word is as likely the name of the only column as a title.
        return column_key(own[0]) != "text" or above[0][0].isidentifier()
    if header.fit is Fit.TEXT:
        return any(len(row) > 1 and len(row) >= header.width - 1 for row in above)
    as_wide = sum(len(row) >= header.width for row in above)
    return (as_wide > 0 and any(map(_VALUE.search, own))) or (as_wide > 1 and header.width > 2)


def _texts(cells: Sequence[Any]) -> list[str]:
    return [_name(cell) for cell in cells if not is_blank(cell)]


def _fit(cells: Sequence[Any], columns: Columns) -> Fit:
    if columns.opens_table:
        return Fit.FULL if columns.opens_table(_texts(cells)) else Fit.NONE
    if not (roles := recognise(_names(cells), columns)):
        return Fit.NONE
    is_one_word = len(roles.used) == 1 and roles.conversation not in ("messages", "conversations")
    return Fit.TEXT if is_one_word and not columns.named else Fit.FULL


def _names(cells: Sequence[Any]) -> list[str]:
    return [
        f"column {number}" if is_blank(cell) else _name(cell)
        for number, cell in enumerate(cells, 1)
    ]


def _name(cell: Any) -> str:
    return number_text(cell) if isinstance(cell, float) else str(cell).strip()


def grid_table(origin: str, rows: Iterable[GridRow], columns: Columns) -> Table:
    table = Table(origin)
    remaining = iter(filled(rows))
    top = list(islice(remaining, limits.HEADER_SEARCH_ROWS))
    if not top:
        return table
    position, _, header, _ = find_header(top, columns)
    keys = table.set_header(_names(header))
    if position:
        title = next(str(cell) for cell in top[0][1] if not is_blank(cell))
        table.notes.append(
            f"Skipped {counted(position, 'row')} above the header, starting {quoted(title)}."
        )

    repeats = 0
    for place, cells in chain(top[position + 1 :], remaining):
        if len(cells) > len(keys) and not all(map(is_blank, cells[len(keys) :])):
            raise QuotingError(
                f"{origin}, {place}: {len(cells)} cells under a header of {len(keys)}. "
                "Put double quotes around text that contains the separator."
            )
        if len(keys) > 1 and _repeats(cells, header):
            repeats += 1
        else:
            table.add(place, dict(zip(keys, cells, strict=False)))
    if repeats:
        table.notes.append(f"Skipped {counted(repeats, 'repeat')} of the header.")

    if unnamed := {key for key, cell in zip(keys, header, strict=True) if is_blank(cell)}:
        in_use = {key for _, row in table.rows for key, cell in row.items() if not is_blank(cell)}
        for key in unnamed - in_use:
            del table.names[key]
    return table


def _repeats(cells: Sequence[Any], header: Sequence[Any]) -> bool:
    # Files joined end to end bring their byte-order marks along.
    return cells[1:] == header[1:] and str(cells[0]).lstrip("\ufeff") == str(header[0])
