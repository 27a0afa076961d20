"""CSV and its relatives."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.formats.grid import (
    GridRow,
    Header,
    RaggedRowError,
    filled,
    find_header,
    grid_table,
)
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\0"
# StringIO would hold a second copy, at four bytes a character.
_LINE = re.compile(r".*\n|.+")
_HEADER_SEARCH_CHARACTERS = 200_000
_DIALECT_SAMPLE_CHARACTERS = 30_000

# The default refuses any cell over 128 kB, which a book chapter exceeds.
csv.field_size_limit(limits.MAX_BYTES)


class QuotingError(InputError):
    """A quotation mark that does not open or close a cell properly."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    escape: str | None = None


def find_separator(text: str, columns: Columns) -> tuple[str, Header]:
    """The separator that reveals a header. Statistics would favour the commas in prose."""
    start = text[:_HEADER_SEARCH_CHARACTERS]
    headers = {}
    for separator in _SEPARATORS:
        rows = filled(_rows(start, "", Dialect(separator), strict=False))
        headers[separator] = find_header(list(islice(rows, limits.HEADER_SEARCH_ROWS)), columns)

    def merit(candidate: tuple[str, Header]) -> tuple[int, ...]:
        header = candidate[1]
        return header.fit, header.width > 1, -header.position, header.width

    return max(headers.items(), key=merit)


def read_delimited(text: str, origin: str, columns: Columns) -> Table:
    separator, header = find_separator(text, columns)
    start = text[:_HEADER_SEARCH_CHARACTERS]
    top = list(islice(filled(_rows(start, "", Dialect(separator), False)), header.position + 1))
    names = top[-1][1] if top else []
    dialect = Dialect(separator)
    if len(names) == 1:
        # In a file of one column, commas are only punctuation.
        dialect = Dialect(_NO_SEPARATOR)
    if names and all(name.startswith("'") and name.endswith("'") for name in names):
        dialect = replace(dialect, quote="'")
    if text.count("\n") > limits.MAX_ROWS:
        # Counting holds no rows, so the limit is met before memory runs out.
        rows = islice(filled(_rows(text, origin, dialect, False)), header.position + 1, None)
        count = sum(1 for _ in islice(rows, limits.MAX_ROWS + 1))
        limits.enforce(count, limits.MAX_ROWS, "rows", origin)
    try:
        return grid_table(origin, _rows(text, origin, dialect), columns)
    except (QuotingError, RaggedRowError):
        for other in _other_quotings(text, dialect):
            with suppress(QuotingError, RaggedRowError):
                table = grid_table(origin, _rows(text, origin, other), columns)
                if all(len(cells) >= header.width for _, cells in table.rows):
                    table.notes.append(_describe(other))
                    return table
        raise


def _other_quotings(text: str, standard: Dialect) -> Iterator[Dialect]:
    """Conventions to try when the standard one cannot parse the file."""
    from clevercsv import Detector  # Slow to import, and seldom needed.

    if '\\"' in text:
        yield replace(standard, escape="\\")
    if standard.separator == "\t":
        yield replace(standard, quote=None)
    sample = text[:_DIALECT_SAMPLE_CHARACTERS]
    guess = Detector().detect(sample, delimiters=[standard.separator])
    # It also proposes marks such as "?" as escapes, which would be cut out of the text.
    if guess and (guess.quotechar == "'" or guess.escapechar == "\\"):
        escape = "\\" if guess.escapechar == "\\" else None
        yield Dialect(standard.separator, guess.quotechar or '"', escape)


def _describe(dialect: Dialect) -> str:
    if dialect.escape:
        return "Read backslashes as escapes."
    return "Read cells as single-quoted." if dialect.quote else "Read quotation marks as text."


def _rows(text: str, origin: str, dialect: Dialect, strict: bool = True) -> Iterator[GridRow]:
    reader = csv.reader(
        (line[0] for line in _LINE.finditer(text)),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=True,
        strict=strict,
    )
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
