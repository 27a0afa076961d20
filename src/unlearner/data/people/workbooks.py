"""Write a copy of an Excel workbook without some rows."""

import re
import zipfile
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from unlearner.core.errors import reporting_damage
from unlearner.core.progress import Progress
from unlearner.data.people.index import TrainingFile

_CELL_PARTS = re.compile(r"xl/(?:sharedStrings|styles|theme/\w+|worksheets/(?:_rels/)?\w+)\.xml.*")


def write_workbook(
    file: TrainingFile, positions: set[tuple[str, int]], path: Path, progress: Progress
) -> list[str]:
    """Leave out these pairs of sheet and row number. Returns the text that was not searched."""
    with reporting_damage(file.origin, "an Excel workbook"), file.path.open("rb") as content:
        with zipfile.ZipFile(content) as parts:
            sheets = (name for name in parts.namelist() if name.startswith("xl/worksheets/"))
            has_formulas = any(re.search(rb"<f[ >]", parts.read(name)) for name in sheets)
        # Moving rows would break formulas, so each is replaced by its saved result.
        book = openpyxl.load_workbook(content, data_only=True, keep_vba=file.path.suffix == ".xlsm")
    if has_formulas:
        progress.warn(f"In the cleaned copy of {file.origin}, formulas became their values.")
    searched, other_text = {table.sheet for table in file.tables}, []
    for sheet in book.worksheets:
        if numbers := sorted(number for name, number in positions if name == sheet.title):
            _delete_rows(sheet, numbers)
        if sheet.title not in searched:
            other_text += [str(value) for row in sheet.values for value in row if value]
    book.save(path)
    with zipfile.ZipFile(path) as parts:
        others = (name for name in parts.namelist() if not _CELL_PARTS.fullmatch(name))
        return other_text + [parts.read(name).decode(errors="replace") for name in others]


def _delete_rows(sheet: Any, numbers: list[int]) -> None:
    """Like openpyxl's `delete_rows`, but in linear time, and with merged ranges and links moved."""
    deleted, merged = set(numbers), [area.bounds for area in sheet.merged_cells.ranges]
    for left, top, right, bottom in merged:
        sheet.unmerge_cells(None, top, left, bottom, right)
        # A merged value is stored in its first row, so move it to the first row that remains.
        if new_top := next((row for row in range(top, bottom + 1) if row not in deleted), 0):
            sheet.cell(new_top, left).value = sheet.cell(top, left).value
    last_row, last_column = sheet.max_row, get_column_letter(sheet.max_column)
    for count, (number, following) in enumerate(
        zip(numbers, [*numbers[1:], last_row + 1], strict=True), 1
    ):
        for cell in sheet[f"A{number}:{last_column}{number}"][0]:
            del sheet[cell.coordinate]
        if number + 1 < following:
            sheet.move_range(f"A{number + 1}:{last_column}{following - 1}", rows=-count)
    for left, top, right, bottom in merged:
        top, bottom = top - bisect_left(numbers, top), bottom - bisect_right(numbers, bottom)
        if top <= bottom and (top, left) != (bottom, right):
            sheet.merge_cells(None, top, left, bottom, right)
    for cell in (cell for row in sheet for cell in row if cell.hyperlink):
        cell.hyperlink.ref = cell.coordinate
