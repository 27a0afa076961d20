"""Excel workbooks.

python-calamine reads the values. It omits errors, uncalculated formulas and leading zeros, so a
second pass over the file adds those.
"""

import io
import posixpath
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

import xlrd
from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from unlearner.core.errors import InputError, reporting_damage
from unlearner.core.wording import listed, quoted
from unlearner.data.records import limits
from unlearner.data.records.cells import Unreadable, ZeroPadded, is_blank, number_text
from unlearner.data.records.formats.grid import GridRow, find_header, grid_table
from unlearner.data.records.layouts.roles import recognise
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table

EVERY_SHEET = "*"

Grid = list[list[Any]]
Range = tuple[tuple[int, int], tuple[int, int]]

_BYTES_PER_CELL = 100
"""An estimate of the memory that the library needs for each cell."""

_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>\s*<[^/]"""
)
_LITERAL = r'"([^"]*)"|\\(.)|([-+() ])'
_ID_FORMAT = re.compile(rf"(?:\[[^]<>=]*\])*#*((?:0|{_LITERAL})+)(?:_.)?(?:;.*)?")
"""A number format that pads with zeros.

It may start with a colour or a locale, and end with alignment or with sections for negative
numbers, zero and text.
"""
_ZERO_OR_LITERAL = re.compile(f"(0)|{_LITERAL}")
_ADDRESS = re.compile(r"([A-Z]{1,3})(\d+)")
_UNCALCULATED = "a formula that was never calculated. Open and save the file in a spreadsheet"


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
            wanted = names if columns.is_search else visible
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
        (_amend_xlsx if content.startswith(b"PK") else _amend_xls)(content, grids)
        for name, grid in grids.items():
            _fill_merged(grid, merges[name], columns, origin)

    tables = {}
    for name, grid in grids.items():
        rows = (GridRow(f"row {number}", cells, number) for number, cells in enumerate(grid, 1))
        table = Table(f"{origin}:{name}" if len(names) > 1 else origin, sheet=name)
        tables[name] = grid_table(table, rows, columns).load()
    filled = [name for name, table in tables.items() if table.rows]
    # If no sheet has a known layout, the error should list the columns of the longest.
    longest = sorted(filled, key=lambda name: len(tables[name].rows))[-1:]
    chosen = [name for name in filled if recognise(tables[name].names.values(), columns)] or longest
    if columns.is_search:
        # Sheets of records come first, so that every command numbers their rows alike.
        return sorted(
            tables.values(), key=lambda t: (t.sheet not in visible, t.sheet not in chosen)
        )
    if len(chosen) > 1 and sheet is None:
        raise InputError(
            f"{origin}: the sheets {listed(chosen)} all contain records. Choose one as "
            f'"{origin}:{chosen[0]}", or all as "{origin}:{EVERY_SHEET}".'
        )
    skipped = [
        name for name in names if name not in chosen and (name in filled or name not in grids)
    ]
    if chosen and skipped and sheet in (None, EVERY_SHEET):
        tables[chosen[0]].notes.append(f"Skipped hidden or unrecognised sheets: {listed(skipped)}.")
    return [tables[name] for name in chosen] or list(tables.values())[:1]


def _fill_merged(grid: Grid, ranges: list[Range], columns: Columns, origin: str) -> None:
    """Copy each merged cell's value, which is stored at its top left, to the rest of its range."""
    if not ranges:
        return
    in_use = [at for at, cells in enumerate(grid) if not all(map(is_blank, cells))]
    width = max(map(len, grid), default=0)
    spread, area = [], 0
    for (top, left), (bottom, right) in ranges:
        # Skip empty rows. They only make the merged cell taller.
        rows = in_use[bisect_left(in_use, top) : bisect_right(in_use, bottom)]
        if rows[:1] == [top] and left < len(grid[top]):
            across = range(left, min(right + 1, width))
            area += len(rows) * len(across)
            limits.enforce(area, limits.MAX_CELLS, "merged cells", origin)
            for row in rows:
                grid[row].extend([""] * (across.stop - len(grid[row])))
                grid[row][left] = grid[top][left]
                spread.append((row, across))
    # Copy sideways only below the header. Otherwise a title would look like a header.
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
            # Reading to the end also detects a member that declares too small a size.
            with archive.open(member) as stream:
                cells += _allocated_cells(stream)
            limits.enforce(cells, limits.MAX_CELLS, "cells, counting empty ones between", origin)
        limits.require_memory(2 * unpacked + _BYTES_PER_CELL * cells)


def _allocated_cells(stream: IO[bytes]) -> int:
    """The number of cells from A1 to the furthest filled one. The library allocates them all."""
    height = width = 0
    tail = b""
    while chunk := stream.read(2**20):
        if addresses := _FILLED_CELL.findall(tail + chunk):
            letters, numbers = zip(*addresses, strict=True)
            height = max(height, *map(int, set(numbers)))
            width = max(width, *(_column_number(some.decode()) for some in set(letters)))
        tail = chunk[-256:]
    return height * width


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters[:8]:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def _amend_xls(content: bytes, grids: dict[str, Grid]) -> None:
    """Mark the unreadable cells in the grids, and pad the ids with their zeros."""
    book = xlrd.open_workbook(
        file_contents=content,
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        logfile=io.StringIO(),
        ignore_workbook_corruption=True,
    )
    codes = {key: number_format.format_str for key, number_format in book.format_map.items()}
    for name, grid in grids.items():
        for row, cells in enumerate(book.sheet_by_name(name).get_rows()):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    error = xlrd.error_text_from_code.get(cell.value, "")
                    _mark_unreadable(grid, row, column, f"the error {error}")
                elif cell.ctype == xlrd.XL_CELL_NUMBER:
                    code = codes.get(book.xf_list[cell.xf_index].format_key)
                    _pad_id(grid, row, column, code or "")


def _amend_xlsx(content: bytes, grids: dict[str, Grid]) -> None:
    """Like `_amend_xls`, for the newer format."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

        def parts(path: str, pattern: str) -> list[ElementTree.Element]:
            if path not in members:
                return []
            return ElementTree.fromstring(archive.read(members[path])).findall(pattern)

        codes = {
            int(part.get("numFmtId", 0)): part.get("formatCode", "")
            for part in parts("xl/styles.xml", "{*}numFmts/{*}numFmt")
        }
        styles = {
            str(index): codes.get(int(part.get("numFmtId", 0)), "")
            for index, part in enumerate(parts("xl/styles.xml", "{*}cellXfs/{*}xf"))
        }
        targets = {
            part.get("Id"): posixpath.join("/xl", part.get("Target", "")).lower()
            for part in parts("xl/_rels/workbook.xml.rels", "*")
        }
        # Programs that write formulas set this, and some store 0 in place of each result.
        awaits_calculation = any(
            part.get("fullCalcOnLoad") in ("1", "true")
            for part in parts("xl/workbook.xml", "{*}calcPr")
        )
        for sheet in parts("xl/workbook.xml", "{*}sheets/{*}sheet"):
            if (grid := grids.get(sheet.get("name", ""))) is not None:
                link = next(value for key, value in sheet.items() if key.endswith("}id"))
                path = members[posixpath.normpath(targets[link]).lstrip("/")]
                with archive.open(path) as stream:
                    for row, column, cell in _cells(stream):
                        if problem := _problem(cell, awaits_calculation):
                            _mark_unreadable(grid, row, column, problem)
                        else:
                            _pad_id(grid, row, column, styles.get(cell.get("s", "0"), ""))


def _cells(stream: Any) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """The row, column and element of each non-text cell.

    One without an address follows the last.
    """
    row = 0
    for _, element in ElementTree.iterparse(stream):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                column = _column_number(address[1]) if address else column + 1
                if cell.get("t") not in ("s", "inlineStr"):
                    yield row - 1, column - 1, cell
            element.clear()


def _problem(cell: ElementTree.Element, awaits_calculation: bool) -> str:
    """Why the cell has no usable value. Empty if it has one."""
    namespace = cell.tag.removesuffix("c")
    result = cell.findtext(f"{namespace}v")
    if cell.get("t") == "e":
        return f"the error {(result or '')[:20]}"
    if cell.find(f"{namespace}f") is None:
        return ""
    is_empty_text = result == "" and cell.get("t") == "str" and not awaits_calculation
    is_missing = (not result and not is_empty_text) or (awaits_calculation and result == "0")
    return _UNCALCULATED if is_missing else ""


def _mark_unreadable(grid: Grid, row: int, column: int, problem: str) -> None:
    """Replace a cell with `Unreadable`.

    The library reads it as empty, so the grid may need to grow.
    """
    grid.extend([] for _ in range(row + 1 - len(grid)))
    grid[row].extend([""] * (column + 1 - len(grid[row])))
    grid[row][column] = Unreadable(f"cell {xlrd.cellname(row, column)} contains {problem}")


def _pad_id(grid: Grid, row: int, column: int, code: str) -> None:
    """If the cell's format pads with zeros, as 000-0000 does, it is an id.

    Use the displayed text.
    """
    if not (layout := _ID_FORMAT.fullmatch(code)) or row >= len(grid) or column >= len(grid[row]):
        return
    parts = _ZERO_OR_LITERAL.findall(layout[1])
    number, width = grid[row][column], sum(bool(zero) for zero, *_ in parts)
    if width > 1 and type(number) in (int, float) and (stored := number_text(number)).isdecimal():
        digits = stored.zfill(width)
        # Any extra digits go into the first position.
        places = iter([digits[: 1 - width], *digits[1 - width :]])
        shown = ZeroPadded("".join(next(places) if zero else "".join(t) for zero, *t in parts))
        grid[row][column], shown.stored = shown, stored
