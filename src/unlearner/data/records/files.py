"""Choose the reader for a file's format. Every command reads its files through this module."""

from pathlib import Path, PurePath

from unlearner.core.errors import InputError
from unlearner.core.progress import Tick, silent
from unlearner.data.records import limits
from unlearner.data.records.formats.decoding import BinaryFile, TextFile, codec_name
from unlearner.data.records.formats.delimited import read_delimited, read_plain_text, read_text
from unlearner.data.records.formats.json_rows import JSON_START, read_json
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, adding_encoding_note

EXCEL = {".xlsx", ".xlsm", ".xls"}
JSON = {".json", ".jsonl", ".ndjson"}
MARKDOWN = {".md", ".markdown"}
DELIMITED = {".csv", ".tsv", ".tab", ".psv"}
TABLES = {*DELIMITED, *JSON, *EXCEL, ".parquet", ".pq"}
READABLE = {*TABLES, *MARKDOWN, ".txt", ".text", ".pdf"}

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def suffix_of(name: str | PurePath) -> str:
    """The file extension in lower case, ignoring a final .gz."""
    return PurePath(str(name).lower().removesuffix(".gz")).suffix


def open_tables(
    path: Path,
    origin: str,
    sheet: str | None,
    columns: Columns,
    encoding: str | None,
    tick: Tick = silent,
) -> list[Table]:
    """The tables of a file. CSV, JSON Lines and Parquet are read only as their rows are used.

    Args:
        path: The file.
        origin: What messages call it. Its ending tells the format.
        sheet: A workbook's sheet, "*" for all with records, or None for the only such sheet.
        columns: The column options, which help to find the header.
        encoding: A text file's encoding. It is detected if None.
        tick: Told how much of the file has been read.
    """
    suffix, encoding = suffix_of(origin), encoding and codec_name(encoding)
    if suffix and suffix not in READABLE:
        raise InputError(
            f"{origin}: {suffix} files cannot be read. Save it as CSV, TSV, Excel (.xlsx), JSON, "
            "JSON Lines, Parquet, plain text (.txt), Markdown or PDF."
        )
    file = BinaryFile(path, origin, limits.MAX_BYTES * columns.size_factor)
    if not (start := next(file.chunks(), b"")):
        return []

    # A file's first bytes count for more than its name. These libraries are slow to import.
    if start.startswith(_WORKBOOK_STARTS):
        from unlearner.data.records.formats.excel import read_excel

        return read_excel(b"".join(file.chunks()), origin, columns, sheet)
    if suffix in (".parquet", ".pq") or start.startswith(b"PAR1\x15"):
        from unlearner.data.records.formats.parquet import read_parquet

        return [read_parquet(file, columns, tick)]
    if suffix == ".pdf" or start.startswith(b"%PDF-"):
        from unlearner.data.records.formats.pdf import read_pdf

        return [read_pdf(b"".join(file.chunks()), origin)]

    text = TextFile(file, encoding, tick)
    with adding_encoding_note(text.notes):
        table = _open_text(text, suffix, columns)
    table.encoding, table.encoding_notes = text.encoding, text.notes
    return [table]


def _open_text(text: TextFile, suffix: str, columns: Columns) -> Table:
    if text.head.startswith("version https://git-lfs.github.com/spec/"):
        raise InputError(f"{text.origin}: a Git LFS pointer, not the data. Run `git lfs pull`.")
    if suffix in MARKDOWN:
        return read_plain_text(text)
    if suffix in TABLES:
        text.skip_code_fence()
    if suffix in JSON or JSON_START.match(text.head):
        return read_json(text, columns)
    return read_delimited(text, columns) if suffix in TABLES else read_text(text, columns)
