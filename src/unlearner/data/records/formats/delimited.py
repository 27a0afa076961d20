"""CSV and its relatives."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from unlearner.data.records import limits
from unlearner.data.records.formats.grid import (
    GridRow,
    Header,
    QuotingError,
    filled,
    find_header,
    grid_table,
)
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table

Dialect = dict[str, Any]
"""Options of `csv.reader`."""

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\0"
# StringIO would hold a second copy, at four bytes a character.
_LINE = re.compile(r".*\n|.+")
_HEADER_SEARCH_CHARACTERS = 200_000
_DIALECT_SAMPLE_CHARACTERS = 30_000

# The default refuses any cell over 128 kB, which a book chapter exceeds.
csv.field_size_limit(limits.MAX_BYTES)


def find_separator(text: str, columns: Columns) -> tuple[str, Header]:
    """The separator that reveals a header. Statistics would favour the commas in prose."""
    start = text[:_HEADER_SEARCH_CHARACTERS]
    headers = {}
    for separator in _SEPARATORS:
        rows = filled(_rows(start, "", delimiter=separator, strict=False))
        headers[separator] = find_header(list(islice(rows, limits.HEADER_SEARCH_ROWS)), columns)

    def merit(candidate: tuple[str, Header]) -> tuple[int, ...]:
        header = candidate[1]
        return header.fit, header.width > 1, -header.position, header.width

    return max(headers.items(), key=merit)


def read_delimited(text: str, origin: str, columns: Columns) -> Table:
    separator, header = find_separator(text, columns)
    # In a file of one column, commas are only punctuation.
    dialect: Dialect = {"delimiter": _NO_SEPARATOR if len(header.cells) == 1 else separator}
    if header.cells and all(name.startswith("'") and name.endswith("'") for name in header.cells):
        dialect["quotechar"] = "'"
    if text.count("\n") > limits.MAX_ROWS:
        # Counting holds no rows, so the limit is met before memory runs out.
        rows = filled(_rows(text, origin, strict=False, **dialect))
        first = header.position + 1
        count = sum(1 for _ in islice(rows, first, first + limits.MAX_ROWS + 1))
        limits.enforce(count, limits.MAX_ROWS, "rows", origin)
    try:
        return grid_table(origin, _rows(text, origin, **dialect), columns)
    except QuotingError:
        for note, quoting in _other_quotings(text, dialect["delimiter"]):
            with suppress(QuotingError):
                table = grid_table(origin, _rows(text, origin, **dialect | quoting), columns)
                if all(len(cells) >= header.width for _, cells in table.rows):
                    table.notes.append(note)
                    return table
        raise


def _other_quotings(text: str, separator: str) -> Iterator[tuple[str, Dialect]]:
    """Conventions to try when the standard one cannot parse the file, each with its note."""
    from clevercsv import Detector  # Slow to import, and seldom needed.

    escaped = "Read backslashes as escapes."
    if '\\"' in text:
        yield escaped, {"escapechar": "\\"}
    if separator == "\t":
        yield "Read quotation marks as text.", {"quotechar": None}
    guess = Detector().detect(text[:_DIALECT_SAMPLE_CHARACTERS], delimiters=[separator])
    # It also proposes marks such as "?" as escapes, which would be cut out of the text.
    if guess and guess.escapechar == "\\":
        yield escaped, {"quotechar": guess.quotechar or '"', "escapechar": "\\"}
    elif guess and guess.quotechar == "'":
        yield "Read cells as single-quoted.", {"quotechar": "'"}


def _rows(text: str, origin: str, strict: bool = True, **dialect: Any) -> Iterator[GridRow]:
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, skipinitialspace=True, strict=strict, **dialect)
    row = line = 1
    try:
        for cells in reader:
            yield _place(row, line), cells
            row, line = row + 1, reader.line_num + 1
    except csv.Error:
        raise QuotingError(
            f"{origin}, {_place(row, line)}: a quoted cell is not closed, or has text after its "
            'closing quote. Inside a quoted cell, write a quotation mark twice ("").'
        ) from None


def _place(row: int, line: int) -> str:
    return f"row {row}" if row == line else f"row {row} (line {line})"
