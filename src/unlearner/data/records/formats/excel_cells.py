"""What a workbook says of its cells besides their values: errors, formulas and leading zeros."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import xlrd

from unlearner.data.records.cells import Unreadable, ZeroPadded, number_text

Grid = list[list[Any]]

_LITERAL = r'"([^"]*)"|\\(.)|([-+() ])'
# Colours, locales and alignment show nothing. Later sections are for negatives, zero and text.
_ID_FORMAT = re.compile(rf"(?:\[[^]<>=]*\])*#*((?:0|{_LITERAL})+)(?:_.)?(?:;.*)?")
_ZERO_OR_LITERAL = re.compile(f"(0)|{_LITERAL}")
_ADDRESS = re.compile(r"([A-Z]{1,3})(\d+)")
_UNCALCULATED = "a formula that was never calculated. Open and save the file in a spreadsheet"


def column_number(letters: str) -> int:
    number = 0
    for letter in letters[:8]:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def amend_xls(content: bytes, grids: dict[str, Grid]) -> None:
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
                    _mark(grid, row, column, f"the error {error}")
                elif cell.ctype == xlrd.XL_CELL_NUMBER:
                    code = codes.get(book.xf_list[cell.xf_index].format_key)
                    _pad(grid, row, column, code or "")


def amend_xlsx(content: bytes, grids: dict[str, Grid]) -> None:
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
                        if fault := _fault(cell, awaits_calculation):
                            _mark(grid, row, column, fault)
                        else:
                            _pad(grid, row, column, styles.get(cell.get("s", "0"), ""))


def _cells(stream: Any) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Rows and cells that state no address follow the one before."""
    row = 0
    for _, element in ElementTree.iterparse(stream):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                column = column_number(address[1]) if address else column + 1
                if cell.get("t") not in ("s", "inlineStr"):
                    yield row - 1, column - 1, cell
            element.clear()


def _fault(cell: ElementTree.Element, awaits_calculation: bool) -> str:
    namespace = cell.tag.removesuffix("c")
    result = cell.findtext(f"{namespace}v")
    if cell.get("t") == "e":
        return f"the error {(result or '')[:20]}"
    if cell.find(f"{namespace}f") is None:
        return ""
    is_empty_text = result == "" and cell.get("t") == "str" and not awaits_calculation
    is_missing = (not result and not is_empty_text) or (awaits_calculation and result == "0")
    return _UNCALCULATED if is_missing else ""


def _mark(grid: Grid, row: int, column: int, fault: str) -> None:
    """Such a cell reads as empty, so it may lie outside the grid."""
    grid.extend([] for _ in range(row + 1 - len(grid)))
    grid[row].extend([""] * (column + 1 - len(grid[row])))
    grid[row][column] = Unreadable(f"cell {xlrd.cellname(row, column)} holds {fault}")


def _pad(grid: Grid, row: int, column: int, code: str) -> None:
    """A trainer reads a number as it is stored, but the zeros of 000-0000 are part of an id."""
    if not (layout := _ID_FORMAT.fullmatch(code)) or row >= len(grid) or column >= len(grid[row]):
        return
    parts = _ZERO_OR_LITERAL.findall(layout[1])
    number, width = grid[row][column], sum(bool(zero) for zero, *_ in parts)
    if width > 1 and type(number) in (int, float) and (stored := number_text(number)).isdecimal():
        digits = stored.zfill(width)
        # The first place takes any digits that have none.
        places = iter([digits[: 1 - width], *digits[1 - width :]])
        shown = ZeroPadded("".join(next(places) if zero else "".join(t) for zero, *t in parts))
        grid[row][column], shown.stored = shown, stored
