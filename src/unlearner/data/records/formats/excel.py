"""Excel workbooks."""

import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from typing import IO

from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.cells import is_blank
from unlearner.data.records.formats.excel_cells import Grid, amend_xls, amend_xlsx, column_number
from unlearner.data.records.formats.grid import GridRow, find_header, grid_table
from unlearner.data.records.layouts.roles import recognise
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table
from unlearner.data.records.wording import listed, quoted, reporting_damage

EVERY_SHEET = "*"

Range = tuple[tuple[int, int], tuple[int, int]]

_BYTES_PER_CELL = 100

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
        visible = [info.name for info in sheets if info.visible == SheetVisibleEnum.Visible]
        if sheet in (None, EVERY_SHEET):
            wanted = names if columns.reads_everything else visible
        else:
            wanted = [name for name in names if name.casefold() == str(sheet).casefold()]
            if not wanted:
                raise InputError(f"{origin}: no sheet {quoted(str(sheet))} in {listed(names)}.")
        grids: dict[str, Grid] = {}
        merges = {}
        for name in wanted:
            cells = workbook.get_sheet_by_name(name, load_merged_cells=True)
            grids[name] = cells.to_python(skip_empty_area=False)
            merges[name] = cells.merged_cell_ranges or []
        (amend_xlsx if content.startswith(b"PK") else amend_xls)(content, grids)
        for name, grid in grids.items():
            _fill_merged(grid, merges[name], columns, origin)

    tables = {}
    for name, grid in grids.items():
        rows = (GridRow(f"row {number}", cells, number) for number, cells in enumerate(grid, 1))
        tables[name] = grid_table(f"{origin}:{name}" if len(names) > 1 else origin, rows, columns)
        tables[name].load().sheet = name
    filled = [name for name, table in tables.items() if table.rows]
    # With no layout on any sheet, the longest is the one whose columns the error should list.
    longest = sorted(filled, key=lambda name: len(tables[name].rows))[-1:]
    chosen = [name for name in filled if recognise(tables[name].names.values(), columns)] or longest
    if columns.reads_everything:
        # The sheets of records come first, so that their rows are numbered as everywhere else.
        return sorted(
            tables.values(), key=lambda t: (t.sheet not in visible, t.sheet not in chosen)
        )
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


def _fill_merged(grid: Grid, ranges: list[Range], columns: Columns, origin: str) -> None:
    """A merged cell is stored in its top left corner, and means all of its range."""
    if not ranges:
        return
    in_use = [at for at, cells in enumerate(grid) if not all(map(is_blank, cells))]
    width = max(map(len, grid), default=0)
    spread, area = [], 0
    for (top, left), (bottom, right) in ranges:
        # A row with nothing of its own only makes the one above it taller.
        rows = in_use[bisect_left(in_use, top) : bisect_right(in_use, bottom)]
        if rows[:1] == [top] and left < len(grid[top]):
            across = range(left, min(right + 1, width))
            area += len(rows) * len(across)
            limits.enforce(area, limits.MAX_CELLS, "merged cells", origin)
            for row in rows:
                grid[row].extend([""] * (across.stop - len(grid[row])))
                grid[row][left] = grid[top][left]
                spread.append((row, across))
    # Spread sideways, a title would look like the header, and a name would be there twice.
    top_rows = [GridRow("", grid[at]) for at in in_use[: limits.HEADER_SEARCH_ROWS]]
    header = in_use[find_header(top_rows, columns).position] if in_use else 0
    for row, across in spread:
        for column in across if row > header else ():
            if column < len(grid[header]) and not is_blank(grid[header][column]):
                grid[row][column] = grid[row][across.start]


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
        limits.require_memory(2 * unpacked + _BYTES_PER_CELL * cells)


def _span(stream: IO[bytes]) -> int:
    """Cells from A1 to the furthest filled one, all of which the library would allocate."""
    height = width = 0
    tail = b""
    while chunk := stream.read(2**20):
        if addresses := _FILLED_CELL.findall(tail + chunk):
            letters, numbers = zip(*addresses, strict=True)
            height = max(height, *map(int, set(numbers)))
            width = max(width, *(column_number(some.decode()) for some in set(letters)))
        tail = chunk[-256:]
    return height * width
