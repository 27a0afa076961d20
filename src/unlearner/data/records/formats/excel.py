"""Excel workbooks."""

import io
import re
import zipfile
from typing import IO

from python_calamine import (
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from unlearner.data.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.formats.damage import reporting_damage
from unlearner.data.records.formats.grid import grid_table
from unlearner.data.records.layouts.roles import UnclearColumnsError, assign_roles
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table
from unlearner.data.records.wording import listed, quoted

EVERY_SHEET = "*"

_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>\s*<[^/]"""
)


def read_excel(content: bytes, origin: str, columns: Columns, sheet: str | None) -> list[Table]:
    with reporting_damage(origin, "an Excel workbook"):
        if content.startswith(b"PK"):
            _check_unpacked_size(content, origin)
        try:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        except PasswordError:
            raise InputError(f"{origin}: it has a password. Save a copy without one.") from None
        sheets = [info for info in workbook.sheets_metadata if info.typ == SheetTypeEnum.WorkSheet]
        names = [info.name for info in sheets]
        if sheet in (None, EVERY_SHEET):
            wanted = [info.name for info in sheets if info.visible == SheetVisibleEnum.Visible]
        else:
            wanted = [name for name in names if name.casefold() == str(sheet).casefold()]
            if not wanted:
                raise InputError(f"{origin}: no sheet {quoted(str(sheet))} in {listed(names)}.")
        grids = {
            name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in wanted
        }

    tables = {
        name: grid_table(
            f"{origin}:{name}" if len(names) > 1 else origin,
            ((f"row {number}", cells) for number, cells in enumerate(grid, 1)),
            columns,
        )
        for name, grid in grids.items()
    }
    filled = [name for name, table in tables.items() if table.rows]
    # With no layout on any sheet, the longest is the one whose columns the error should list.
    chosen = [name for name in filled if _has_layout(tables[name], columns)] or sorted(
        filled, key=lambda name: len(tables[name].rows)
    )[-1:]
    if len(chosen) > 1 and sheet is None:
        raise InputError(
            f"{origin}: the sheets {listed(chosen)} all hold records. Choose one as "
            f'"{origin}:{chosen[0]}", or all as "{origin}:{EVERY_SHEET}".'
        )
    skipped = [
        name for name in names if name not in chosen and (name in filled or name not in grids)
    ]
    if chosen and skipped and sheet in (None, EVERY_SHEET):
        tables[chosen[0]].notes.append(f"Skipped hidden or unrecognised sheets: {listed(skipped)}.")
    return [tables[name] for name in chosen] or list(tables.values())[:1]


def _has_layout(table: Table, columns: Columns) -> bool:
    try:
        assign_roles(table.names, columns)
    except UnclearColumnsError:
        return False
    return True


def _check_unpacked_size(content: bytes, origin: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        limits.enforce(unpacked, limits.MAX_BYTES, "bytes when unpacked", origin)
        cells = 0
        for member in members:
            # Reading to the end also fails the checksum of a member that understates its size.
            with archive.open(member) as stream:
                cells += _span(stream)
            limits.enforce(cells, limits.MAX_CELLS, "cells, counting empty ones between", origin)


def _span(stream: IO[bytes]) -> int:
    """Cells from A1 to the furthest filled one, all of which the library would allocate."""
    height = width = 0
    tail = b""
    while chunk := stream.read(2**20):
        if found := _FILLED_CELL.findall(tail + chunk):
            letters, numbers = zip(*found, strict=True)
            height = max(height, *map(int, set(numbers)))
            width = max(width, *map(_column_number, set(letters)))
        tail = chunk[-256:]
    return height * width


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:8]:
        number = number * 26 + letter - ord("A") + 1
    return number
