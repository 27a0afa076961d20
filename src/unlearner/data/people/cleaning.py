"""Write copies of the training files without some rows, and read each back to check it."""

import gzip
import io
import json
import re
import shutil
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from itertools import pairwise, zip_longest
from operator import getitem
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unlearner.core.errors import InputError, RunError, reporting_damage
from unlearner.core.files import replacing, require_new_file
from unlearner.core.identifiers import find_identifiers
from unlearner.core.progress import Progress
from unlearner.data.people.index import RowIndex, TrainingFile
from unlearner.data.people.search import SearchResult
from unlearner.data.records.files import suffix_of
from unlearner.data.records.table import Row, Table

_UNICODE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_BYTE_ORDERS = {"\ufeff".encode(name): name for name in _UNICODE_ENCODINGS}
"""Encodings by byte-order mark. UTF-32 comes first, because its mark starts with UTF-16's."""
_TURN = re.compile(r"(?:\[.{1,30}\] )?\w+(?: \w+)?: ")
_CELL_PARTS = re.compile(r"xl/(?:sharedStrings|styles|theme/\w+|worksheets/(?:_rels/)?\w+)\.xml.*")
_PARQUET_BATCH_ROWS = 8192
"""How many rows of a Parquet file are in memory at a time."""
_MOST_OPEN_DRAFTS = 100
"""Each draft keeps a file open, and a process may be limited to 256 open files."""


def destinations(files: Sequence[TrainingFile], cleaned: str | Path, overwrite: bool) -> list[Path]:
    """The path of each file's copy. For several files, `cleaned` is a folder."""
    path = Path(cleaned).expanduser()
    is_folder = len(files) > 1 or path.is_dir()
    paths = [path / file.name for file in files] if is_folder else [path]
    if len(set(paths)) < len(paths):
        raise InputError("Two of the files have the same name. Clean them one at a time.")
    inputs = {(stat.st_dev, stat.st_ino) for stat in (file.path.stat() for file in files)}
    for file, own in zip(files, paths, strict=True):
        if not file.path.is_file():
            raise InputError(
                f"{file.origin} is read again to be copied, so it must be a plain file."
            )
        if own.exists() and (own.stat().st_dev, own.stat().st_ino) in inputs:
            raise InputError(f"{own} is the training file itself, which is never changed.")
        require_new_file(own, overwrite=overwrite)
    return paths


def write_cleaned(
    index: RowIndex,
    removed: Collection[int],
    results: Sequence[SearchResult],
    paths: Sequence[Path],
    overwrite: bool,
    progress: Progress,
) -> list[Path]:
    """Write all the copies, or none of them. Returns their paths.

    Args:
        index: The training files, already read.
        removed: The ids of the rows to leave out.
        results: The searches that found them. A copy that names one of their people outside
            its rows is refused.
        paths: From `destinations`. If there are several, a file that loses every row is not copied.
        overwrite: Whether a copy may replace a file.
        progress: Receives the progress of checking each copy.
    """
    for result in results:
        _require_whole_passages(result)
    removed, copies, emptied = set(removed), dict[Path, TrainingFile](), list[Path]()
    for file, path in zip(index.files, paths, strict=True):
        if len(paths) > 1 and file.row_ids and removed.issuperset(file.row_ids):
            emptied.append(path)
        elif file.has_unreadable_rows:
            raise _refusal(file, "it contains token ids or binary data, which cannot be searched")
        else:
            copies[path] = file
    new_folders = {folder for path in copies for folder in path.parents if not folder.exists()}
    try:
        with _drafts(list(copies), overwrite) as drafts:
            for file, draft in zip(copies.values(), drafts, strict=True):
                removed_ids = [row_id for row_id in file.row_ids if row_id in removed]
                other_text = _write(index, file, removed_ids, draft, progress)
                other_text += _read_back(index, file, removed, draft, progress)
                if any(result.person.appears_in("\n".join(other_text)) for result in results):
                    raise _refusal(file, "it names the person outside its rows, such as in a title")
        for path, file in copies.items():
            path.chmod(file.path.stat().st_mode & 0o666 | 0o600)
        for path in emptied if overwrite else ():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write {error.filename or paths[0]}: {error.strerror}.") from error
    finally:
        for folder in sorted(new_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()
    return list(copies)


@contextmanager
def _drafts(paths: list[Path], overwrite: bool) -> Iterator[list[Path]]:
    """Yield temporary files, which replace `paths` only if the block raises nothing."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    if len(paths) <= _MOST_OPEN_DRAFTS:
        with ExitStack() as stack:
            yield [stack.enter_context(replacing(path, overwrite=overwrite)) for path in paths]
        return
    with TemporaryDirectory(prefix=".unlearner-", dir=paths[0].parent) as folder:
        yield (drafts := [Path(folder, str(at)) for at in range(len(paths))])
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)


def _refusal(file: TrainingFile, cause: str) -> InputError:
    return InputError(f"No cleaned copy of {file.origin} was written, because {cause}.")


def _require_whole_passages(result: SearchResult) -> None:
    """Refuse if a conversation or a letter might lose only the line that has the name."""
    index = result.index
    for row_id, doubtful in result.doubtful.items():
        if (section := index.section(row_id)).table.is_document:
            text = index.row(row_id).cells["text"]
            if _TURN.match(text) or find_identifiers(text):
                raise _refusal(
                    section.file,
                    f"it is unclear whether row {doubtful.row} is the person's. Put an empty line "
                    "between different people's texts, or list the rows with --rows",
                )


def _write(
    index: RowIndex, file: TrainingFile, removed_ids: list[int], path: Path, progress: Progress
) -> list[str]:
    """Write one copy. Returns any text in it that reading it back would not show."""
    positions = {(index.section(at).table.sheet, index.row(at).position) for at in removed_ids}
    table = file.tables[0] if file.tables else Table(file.origin)
    if table.sheet and suffix_of(file.path) != ".xls":
        return _write_workbook(file, positions, path, progress)
    if not removed_ids:
        shutil.copyfile(file.path, path)
    elif table.encoding:
        _write_text(file.path, table, {position for _, position in positions}, path)
    elif not table.sheet and not table.is_document:
        _write_parquet(file.path, {position for _, position in positions}, path)
    else:
        raise _refusal(file, "PDF and .xls cannot be written. Save it as text, CSV or .xlsx")
    return []


def _write_text(source: Path, table: Table, positions: set[Any], path: Path) -> None:
    with source.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    with opener(source, "rb") as original, path.open("wb") as raw, ExitStack() as packing:
        # Gzip would store the name of the draft.
        packed = gzip.GzipFile("", "wb", 6, raw) if opener is gzip.open else raw
        copy = packing.enter_context(packed)
        mark = next(filter(original.peek(4).startswith, _BYTE_ORDERS), b"")
        encoding = _BYTE_ORDERS.get(mark, table.encoding.removesuffix("-sig"))
        copy.write(original.read(len(mark)))
        lines = io.TextIOWrapper(original, encoding, newline="")
        if table.json_paths:
            text = _json_without(lines.read(), table.json_paths, positions)
            copy.write(text.encode(encoding, errors="backslashreplace"))
            return
        skipped = {number for first, last in positions for number in range(first, last + 1)}
        for number, line in enumerate(lines, 1):
            if number not in skipped:
                copy.write(line.encode(encoding))


def _json_without(text: str, paths: Iterable[tuple[str, ...]], keys: set[Any]) -> str:
    start = re.search(r"[\[{]", text)
    # Decimal numbers pass through as marked strings, so that their digits do not change.
    decoder = json.JSONDecoder(strict=False, parse_float=lambda number: f"\0number {number}")
    whole, _ = decoder.raw_decode(text, start.start() if start else 0)
    for path in paths:
        rows = reduce(getitem, path, whole)
        if isinstance(rows, list):
            rows[:] = [row for at, row in enumerate(rows) if at not in keys]
        else:
            for key in keys:
                rows.pop(key, None)
    written = json.dumps(whole, ensure_ascii=text.isascii(), indent=2 if "\n " in text else None)
    return re.sub(r'"\\u0000number ([^"]+)"', r"\1", written) + "\n"


def _write_parquet(source: Path, numbers: set[int], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(source) as file, pq.ParquetWriter(path, file.schema_arrow) as writer:
        done = 0
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
            kept = batch.filter([done + at + 1 not in numbers for at in range(len(batch))])
            # A dictionary would keep the values of the rows that were removed.
            columns = kept.columns
            for at, column in enumerate(columns):
                if "dictionary" in str(column.type):
                    columns[at] = pa.array(column.to_pylist(), column.type)
            writer.write_batch(pa.record_batch(columns, schema=batch.schema))
            done += len(batch)


def _write_workbook(
    file: TrainingFile, positions: set[tuple[str, int]], path: Path, progress: Progress
) -> list[str]:
    """Leave out these pairs of sheet and row number. Returns the text that was not searched."""
    import openpyxl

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
    last_column = sheet.cell(1, sheet.max_column).column_letter
    for count, (number, following) in enumerate(pairwise([*numbers, sheet.max_row + 1]), 1):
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


def _read_back(
    index: RowIndex, file: TrainingFile, removed: set[int], path: Path, progress: Progress
) -> list[str]:
    """Refuse the copy unless it has exactly the other rows. Returns its text outside the rows."""
    is_document = any(table.is_document for table in file.tables)

    def contents(rows: Iterable[Row]) -> Iterator[Any]:
        for row in rows:
            if is_document:
                yield from filter(None, map(str.strip, row.cells["text"].split("\n")))
            else:
                yield [value for value in row.cells.values() if value != ""]

    expected = contents(index.row(row_id) for row_id in file.row_ids if row_id not in removed)
    try:
        tables = index.open(file, path, progress.stage("Checking the cleaned copy"))
        found = contents(row for table in tables for row in table)
        # NaN differs from itself, and its text does not.
        is_right = all(a == b or str(a) == str(b) for a, b in zip_longest(expected, found))
    except (InputError, KeyError):
        is_right = False
    if not is_right:
        raise _refusal(
            file, "removing those rows would change others. Save it as JSON Lines, CSV or Parquet"
        )
    return [text for table in tables for text in table.other_text]
