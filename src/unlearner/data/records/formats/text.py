"""A .txt file, which is running text unless it is a table under that name."""

from unlearner.data.records.formats.delimited import find_separator, read_delimited
from unlearner.data.records.formats.grid import Fit
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, column_key, document


def read_text(text: str, origin: str, columns: Columns) -> Table:
    lines = [line for line in text.split("\n", 20)[:20] if line.strip()]
    separator, header = find_separator(text, columns)
    # Prose has commas everywhere, so only tabs are trusted further down the file.
    if header.fit is Fit.FULL:
        has_header = separator == "\t" or header.position < 5
    else:
        has_header = header.fit is Fit.TEXT and separator == "\t" and header.width > 1
    tabbed = len(lines) > 1 and all("\t" in line.strip() for line in lines)
    if has_header or (lines and column_key(lines[0]) == "text") or (tabbed and columns.named):
        return read_delimited(text, origin, columns)

    table = document(origin, [("", text)])
    if tabbed:
        table.notes.append(
            "Read as plain text. If it is a table, name its columns with "
            "--prompt-column and --completion-column."
        )
    return table
