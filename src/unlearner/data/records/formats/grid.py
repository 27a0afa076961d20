"""Find the header in rows of cells, below any title, and name the cells by it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, islice
from typing import Any

from unlearner.data.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.cells import is_blank
from unlearner.data.records.layouts.roles import UnclearColumnsError, assign_roles
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, column_key
from unlearner.data.records.wording import counted, quoted

GridRow = tuple[str, Sequence[Any]]
"""A row's place in its file, and its cells."""


class Fit(IntEnum):
    """How sure a row's words make it that the row is the header."""

    NONE = 0
    TEXT = 1
    FULL = 2


@dataclass(frozen=True)
class Header:
    position: int
    fit: Fit
    width: int


class RaggedRowError(InputError):
    """A row with more cells than the header has names."""


def filled(rows: Iterable[GridRow]) -> Iterable[GridRow]:
    return (row for row in rows if not all(map(is_blank, row[1])))


def find_header(top: Sequence[GridRow], columns: Columns) -> Header:
    """The first row that names a layout or, failing that, the first that is full."""
    candidates = [
        Header(position, _fit(cells, columns), sum(not is_blank(cell) for cell in cells))
        for position, (_, cells) in enumerate(top)
    ]
    # Below a row as wide as itself, a cell that happens to say "document" is data.
    widest_above = 0
    plausible = []
    for header in candidates:
        under_a_title = header.width > widest_above or "text" in _keys(top[header.position][1])
        if header.fit is not Fit.TEXT or under_a_title:
            plausible.append(header)
        widest_above = max(widest_above, header.width)
    return max(
        plausible,
        key=lambda header: (header.fit, 0 if header.fit else min(header.width, 2)),
        default=Header(0, Fit.NONE, 0),
    )


def _fit(cells: Sequence[Any], columns: Columns) -> Fit:
    if columns.opens_table:
        texts = [_name(cell) for cell in cells if not is_blank(cell)]
        return Fit.FULL if columns.opens_table(texts) else Fit.NONE
    names = {column_key(name): name for name in _names(cells)}
    try:
        return Fit.TEXT if assign_roles(names, columns).text and not columns.text else Fit.FULL
    except UnclearColumnsError:
        return Fit.NONE


def _keys(cells: Sequence[Any]) -> list[str]:
    return [column_key(name) for name in _names(cells)]


def _names(cells: Sequence[Any]) -> list[str]:
    return [
        f"column {number}" if is_blank(cell) else _name(cell)
        for number, cell in enumerate(cells, 1)
    ]


def _name(cell: Any) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()


def grid_table(origin: str, rows: Iterable[GridRow], columns: Columns) -> Table:
    table = Table(origin)
    remaining = iter(filled(rows))
    top = list(islice(remaining, limits.HEADER_SEARCH_ROWS))
    if not top:
        return table
    position = find_header(top, columns).position
    header = top[position][1]
    keys = table.set_header(_names(header))
    if position:
        title = next(str(cell) for cell in top[0][1] if not is_blank(cell))
        table.notes.append(
            f"Skipped {counted(position, 'row')} above the header, starting {quoted(title)}."
        )

    repeats = 0
    for place, cells in chain(top[position + 1 :], remaining):
        if len(cells) > len(keys) and not all(map(is_blank, cells[len(keys) :])):
            raise RaggedRowError(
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
