"""Hand one file to the reader of its format."""

import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.formats.damage import reporting_damage
from unlearner.data.records.formats.decoding import codec_name, decode
from unlearner.data.records.formats.delimited import read_delimited
from unlearner.data.records.formats.json_rows import JSON_START, read_json
from unlearner.data.records.formats.text import read_text
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, document

EXCEL = {".xlsx", ".xlsm", ".xls"}
JSON = {".json", ".jsonl", ".ndjson"}
MARKDOWN = {".md", ".markdown"}
DELIMITED = {".csv", ".tsv", ".tab", ".psv"}
TABLES = {*DELIMITED, *JSON, *EXCEL, ".parquet", ".pq"}
READABLE = {*TABLES, *MARKDOWN, ".txt", ".text", ".pdf"}

_OPENING_FENCE = re.compile(r"```\w* *(?=\n)")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def suffix_of(name: str | PurePath) -> str:
    """The ending that tells the format, looking through .gz."""
    return PurePath(str(name).lower().removesuffix(".gz")).suffix


def read_tables(
    path: Path, origin: str, sheet: str | None, columns: Columns, encoding: str | None
) -> list[Table]:
    suffix, encoding = suffix_of(path), encoding and codec_name(encoding)
    if suffix and suffix not in READABLE:
        raise InputError(
            f"{origin}: {suffix} files cannot be read. Save it as CSV, TSV, Excel (.xlsx), JSON, "
            "JSON Lines, Parquet, plain text (.txt), Markdown or PDF."
        )
    content = _content(path, origin)
    if not content:
        return []

    # The first bytes outrank the name. These libraries load slowly, so only when needed.
    if content.startswith(_WORKBOOK_STARTS):
        from unlearner.data.records.formats.excel import read_excel

        return read_excel(content, origin, columns, sheet)
    if suffix in (".parquet", ".pq") or content[:4] == content[-4:] == b"PAR1":
        from unlearner.data.records.formats.parquet import read_parquet

        return [read_parquet(content, origin)]
    if suffix == ".pdf" or content.startswith(b"%PDF-"):
        from unlearner.data.records.formats.pdf import read_pdf

        return [read_pdf(content, origin)]

    text, encoding, notes = decode(content, origin, encoding)
    del content
    with mentioning(notes):
        table = _read_decoded(text, suffix, origin, columns)
    table.encoding, table.encoding_notes = encoding, notes
    return [table]


@contextmanager
def mentioning(encoding_notes: Iterable[str]) -> Iterator[None]:
    """A wrong code page shows up as some other mistake, such as a column that is not found."""
    try:
        yield
    except InputError as error:
        raise InputError("\n".join([str(error), *list(encoding_notes)[:1]])) from error.__cause__


def _read_decoded(text: str, suffix: str, origin: str, columns: Columns) -> Table:
    if text.startswith("version https://git-lfs.github.com/spec/"):
        raise InputError(f"{origin}: a Git LFS pointer, not the data. Run `git lfs pull`.")
    if suffix in MARKDOWN:
        return document(origin, [("", text)])
    if suffix in TABLES:
        text = _without_fence(text)
    if suffix in JSON or JSON_START.match(text):
        return read_json(text, origin, columns)
    if suffix in TABLES:
        return read_delimited(text, origin, columns)
    return read_text(text, origin, columns)


def _without_fence(text: str) -> str:
    """Data pasted from a chat keeps its code fence. Line numbers stay as they were."""
    if (opening := _OPENING_FENCE.match(text)) and (body := text.rstrip()).endswith("\n```"):
        return body[opening.end() : -len("```")]
    return text


def _content(path: Path, origin: str) -> bytes:
    try:
        limits.enforce(path.stat().st_size, limits.MAX_BYTES, "bytes", origin)
        with path.open("rb") as file:
            content = _read_within_limit(file, "bytes", origin)
    except OSError as error:
        raise InputError(f"{origin}: cannot be opened ({error.strerror}).") from None
    if not content.startswith(b"\x1f\x8b"):
        return content
    with reporting_damage(origin, "gzip"), gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
        declared = int.from_bytes(content[-4:], "little")
        limits.enforce(declared, limits.MAX_BYTES, "bytes when unpacked, or is cut short", origin)
        return _read_within_limit(file, "bytes when unpacked", origin)


def _read_within_limit(file: io.BufferedIOBase, unit: str, origin: str) -> bytes:
    # Pipes state no size, and archives may state a false one.
    content = io.BytesIO()
    while chunk := file.read(2**22):
        content.write(chunk)
        limits.enforce(content.tell(), limits.MAX_BYTES, unit, origin)
    return content.getvalue()
