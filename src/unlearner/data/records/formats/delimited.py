"""CSV and its relatives, and .txt files, which may be tables too."""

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
    filled,
    find_header,
    grid_table,
    require_width,
)
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Row, Table, column_key, document

Dialect = dict[str, Any]
"""Options of `csv.reader`."""

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\0"
_DIALECT_SAMPLE_CHARACTERS = 30_000

# The default refuses any cell over 128 kB, which a book chapter exceeds.
csv.field_size_limit(limits.MAX_BYTES)


def read_delimited(text: TextFile, columns: Columns) -> Table:
    separator, header = _find_separator(text.head, columns)
    # In a file of one column, commas are only punctuation.
    dialect: Dialect = {"delimiter": _NO_SEPARATOR if len(header.cells) == 1 else separator}
    if header.cells and all(name.startswith("'") and name.endswith("'") for name in header.cells):
        dialect["quotechar"] = "'"
    note, dialect = _choose_quoting(text, dialect, header, columns)
    table = grid_table(text.origin, _rows(text.lines(), text.origin, **dialect), columns)
    table.notes += filter(None, [note])
    return table


def read_text(text: TextFile, columns: Columns) -> Table:
    """Running text, unless it has the header of a table."""
    lines = [line for line in text.head.split("\n", 20)[:20] if line.strip()]
    separator, header = _find_separator(text.head, columns)
    # Prose has commas everywhere, so only tabs are trusted further down the file.
    if header.match is HeaderMatch.FULL:
        has_header = separator == "\t" or header.position < 5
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
    """The separator that reveals a header. Statistics alone would favour the commas in prose."""

    def candidate(separator: str) -> tuple[tuple[int, ...], str, Header]:
        rows = filled(_rows(io.StringIO(head), "", delimiter=separator, strict=False))
        top = list(islice(rows, limits.HEADER_SEARCH_ROWS))
        header = find_header(top, columns)
        as_wide = sum(len(row.cells) == len(header.cells) for row in top)
        is_regular = not header.match and 2 * as_wide > len(top)
        merit = header.match, header.width > 1, is_regular, -header.position, header.width
        return merit, separator, header

    return max(map(candidate, _SEPARATORS), key=lambda found: found[0])[1:]


def _choose_quoting(
    text: TextFile, dialect: Dialect, header: Header, columns: Columns
) -> tuple[str, Dialect]:
    """The first convention that parses the whole file, with a note if it is not the standard."""

    def narrowest_row(quoting: Dialect) -> int:
        rows = filled(_rows(text.lines(), text.origin, **dialect | quoting))
        narrowest = len(header.cells)
        for count, row in enumerate(islice(rows, header.position + 1, None), 1):
            # No row is held yet, so the limit is met before memory runs out.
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


def _other_quotings(text: TextFile, separator: str) -> Iterator[tuple[str, Dialect]]:
    """Conventions to try when the standard one cannot parse the file, each with its note."""
    escaped = "Read backslashes as escapes."
    if any('\\"' in chunk for chunk in text.chunks()):
        yield escaped, {"escapechar": "\\"}
    if separator == "\t":
        yield "Read quotation marks as text.", {"quotechar": None}
    from clevercsv import Detector  # Slow to import, and seldom needed.

    guess = Detector().detect(text.head[:_DIALECT_SAMPLE_CHARACTERS], delimiters=[separator])
    # It also proposes marks such as "?" as escapes, which would be cut out of the text.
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
