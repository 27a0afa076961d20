"""CSV and similar formats, and .txt files, which may also be tables."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from unlearner.data.records import limits
from unlearner.data.records.formats.decoding import TextFile
from unlearner.data.records.formats.grid import (
    GridRow,
    Header,
    HeaderMatch,
    QuotingError,
    find_header,
    grid_table,
    non_empty,
    require_width,
)
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Row, Table, column_key, document

CsvOptions = dict[str, Any]
"""Options of `csv.reader`."""

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\0"
_DIALECT_SAMPLE_CHARACTERS = 30_000
"""How much of a file clevercsv gets, to guess the quoting from."""
_TAB_SAMPLE_LINES = 20
"""A .txt file may be a table if all of its first lines have tabs."""
_MOST_TITLE_ROWS = 4
"""In a .txt file, a header without tabs may have this many rows above it.

Prose has commas everywhere, so later matches are ignored.
"""

# The default refuses any cell over 128 kB, which a book chapter exceeds.
csv.field_size_limit(limits.MAX_BYTES)


def read_delimited(text: TextFile, columns: Columns) -> Table:
    separator, header = _find_separator(text.head, columns)
    # In a file of one column, commas are only punctuation.
    dialect: CsvOptions = {"delimiter": _NO_SEPARATOR if len(header.cells) == 1 else separator}
    if header.cells and all(name.startswith("'") and name.endswith("'") for name in header.cells):
        dialect["quotechar"] = "'"
    note, dialect = _choose_quoting(text, dialect, header, columns)
    table = grid_table(Table(text.origin), _rows(text.lines(), text.origin, **dialect), columns)
    table.notes += filter(None, [note])
    return table


def read_text(text: TextFile, columns: Columns) -> Table:
    """Read a .txt file as running text, unless it has the header of a table."""
    lines = [line for line in islice(io.StringIO(text.head), _TAB_SAMPLE_LINES) if line.strip()]
    separator, header = _find_separator(text.head, columns)
    if header.match is HeaderMatch.FULL:
        has_header = separator == "\t" or header.position <= _MOST_TITLE_ROWS
    else:
        has_header = header.match is HeaderMatch.TEXT and separator == "\t" and header.width > 1
    tabbed = len(lines) > 1 and all("\t" in line.strip() for line in lines)
    if has_header or (lines and column_key(lines[0]) == "text") or (tabbed and columns.named):
        return read_delimited(text, columns)

    table = read_plain_text(text)
    if tabbed:
        table.notes.append(
            "Read as plain text. If it is a table, name its columns with "
            "--prompt-column and --completion-column."
        )
    return table


def read_plain_text(text: TextFile) -> Table:
    whole = "".join(text.chunks())
    return document(text.origin, [Row(text.origin, {"text": whole}, (1, whole.count("\n") + 1))])


def _find_separator(head: str, columns: Columns) -> tuple[str, Header]:
    """The separator that gives the best header. Counting would favour the commas in prose."""

    def candidate(separator: str) -> tuple[tuple[int, ...], str, Header]:
        rows = non_empty(_rows(io.StringIO(head), "", delimiter=separator, strict=False))
        top = list(islice(rows, limits.HEADER_SEARCH_ROWS))
        header = find_header(top, columns)
        as_wide = sum(len(row.cells) == len(header.cells) for row in top)
        is_regular = not header.match and 2 * as_wide > len(top)
        score = header.match, header.width > 1, is_regular, -header.position, header.width
        return score, separator, header

    return max(map(candidate, _SEPARATORS), key=lambda found: found[0])[1:]


def _choose_quoting(
    text: TextFile, dialect: CsvOptions, header: Header, columns: Columns
) -> tuple[str, CsvOptions]:
    """The first quoting convention that parses the file, with a note if it is not standard."""

    def narrowest_row(quoting: CsvOptions) -> int:
        rows = non_empty(_rows(text.lines(), text.origin, **dialect | quoting))
        narrowest = len(header.cells)
        for count, row in enumerate(islice(rows, header.position + 1, None), 1):
            # No row is stored yet, so this limit is reached before memory runs out.
            limits.enforce(count, limits.MAX_ROWS * columns.size_factor, "rows", text.origin)
            if len(row.cells) != len(header.cells):
                require_width(row, len(header.cells), text.origin)
                narrowest = min(narrowest, len(row.cells))
        return narrowest

    try:
        narrowest_row({})
    except QuotingError:
        for note, quoting in _other_quotings(text, dialect["delimiter"]):
            with suppress(QuotingError):
                if narrowest_row(quoting) >= header.width:
                    return note, dialect | quoting
        raise
    return "", dialect


def _other_quotings(text: TextFile, separator: str) -> Iterator[tuple[str, CsvOptions]]:
    """Conventions to try when the standard one cannot parse the file, each with its note."""
    escaped = "Read backslashes as escapes."
    if any('\\"' in chunk for chunk in text.chunks()):
        yield escaped, {"escapechar": "\\"}
    if separator == "\t":
        yield "Read quotation marks as text.", {"quotechar": None}
    from clevercsv import Detector  # Slow to import, and seldom needed.

    guess = Detector().detect(text.head[:_DIALECT_SAMPLE_CHARACTERS], delimiters=[separator])
    # It may also propose a mark such as "?" as the escape, which would delete that mark.
    if guess and guess.escapechar == "\\":
        yield escaped, {"quotechar": guess.quotechar or '"', "escapechar": "\\"}
    elif guess and guess.quotechar == "'":
        yield "Read cells as single-quoted.", {"quotechar": "'"}


def _rows(
    lines: Iterable[str], origin: str, strict: bool = True, **dialect: Any
) -> Iterator[GridRow]:
    reader = csv.reader(lines, skipinitialspace=True, strict=strict, **dialect)
    row = line = 1
    try:
        for cells in reader:
            yield GridRow(_place(row, line), cells, (line, reader.line_num))
            row, line = row + 1, reader.line_num + 1
    except csv.Error:
        raise QuotingError(
            f"{origin}, {_place(row, line)}: a quoted cell is not closed, or has text after its "
            'closing quote. Inside a quoted cell, write a quotation mark twice ("").'
        ) from None


def _place(row: int, line: int) -> str:
    return f"row {row}" if row == line else f"row {row} (line {line})"
