"""Open a training file of any format, to go through its rows and to write it without some."""

import gzip
import json
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from unlearner.core.errors import InputError
from unlearner.core.progress import Tick, silent
from unlearner.data.people.line_files import LineFile
from unlearner.data.people.rows import Row
from unlearner.data.records import Columns
from unlearner.data.records.files import read_tables, suffix_of
from unlearner.data.records.formats.damage import reporting_damage
from unlearner.data.records.formats.decoding import decode
from unlearner.data.records.reader import locate
from unlearner.data.records.table import Table

_BATCH_ROWS = 1024


@dataclass(frozen=True)
class ParquetFile:
    path: Path
    origin: str

    def rows(self, tick: Tick = silent) -> Iterator[Row]:
        for first, batch in self._batches(tick):
            for number, cells in enumerate(batch.to_pylist(), first):
                yield Row(number, f"row {number}", cells)

    def write_without(self, numbers: Container[int], path: Path, tick: Tick = silent) -> None:
        import pyarrow.parquet as pq

        with pq.ParquetWriter(path, pq.read_schema(self.path)) as writer:
            for first, batch in self._batches(tick):
                writer.write_batch(
                    batch.filter([first + n not in numbers for n in range(len(batch))])
                )

    def _batches(self, tick: Tick) -> Iterator[tuple[int, Any]]:
        import pyarrow.parquet as pq

        with reporting_damage(self.origin, "Parquet"), pq.ParquetFile(self.path) as file:
            done = 0
            for batch in file.iter_batches(_BATCH_ROWS):
                yield done + 1, batch
                tick(done := done + len(batch), file.metadata.num_rows)


@dataclass(frozen=True)
class WholeFile:
    """One JSON value, a workbook or a PDF, which is held in memory."""

    path: Path
    origin: str
    sheet: str | None
    columns: Columns
    encoding: str | None

    @cached_property
    def _tables(self) -> list[Table]:
        return read_tables(self.path, self.origin, self.sheet or "*", self.columns, self.encoding)

    def rows(self, tick: Tick = silent) -> Iterator[Row]:
        placed = [(table, *row) for table in self._tables for row in table.rows]
        for number, (table, source, cells) in enumerate(placed, 1):
            place = source.removeprefix(self.origin).lstrip(":, ")
            yield Row(number, place, {table.names.get(k, k): cell for k, cell in cells.items()})
        tick(len(placed), len(placed))

    def write_without(self, numbers: Container[int], path: Path, tick: Tick = silent) -> None:
        places = [row.place.rpartition(" ") for row in self.rows(tick) if row.number in numbers]
        if suffix_of(self.path) in (".xlsx", ".xlsm"):
            self._write_workbook([(sheet, int(number)) for sheet, _, number in places], path)
        elif any(table.encoding for table in self._tables):
            self._write_json(numbers, path)
        else:
            raise self._unwritable()

    def _write_workbook(self, places: list[tuple[str, int]], path: Path) -> None:
        import openpyxl

        book = openpyxl.load_workbook(self.path, keep_vba=suffix_of(self.path) == ".xlsm")
        for name, number in sorted(places, reverse=True):
            sheet = book.worksheets[0] if name == "row" else book[name.removesuffix(", row")]
            # Deleting a row moves neither merged ranges nor formulas.
            if sheet.merged_cells.ranges:
                for cell in sheet[number]:
                    if cell.value is not None:
                        cell.value = None
            else:
                sheet.delete_rows(number)
        book.save(path)

    def _write_json(self, numbers: Container[int], path: Path) -> None:
        content, rows = self.path.read_bytes(), list(self.rows())
        is_packed = content.startswith(b"\x1f\x8b")
        content = gzip.decompress(content) if is_packed else content
        text, encoding, _ = decode(content, self.origin, self.encoding)
        try:
            whole = json.loads(text, strict=False)
        except ValueError:
            raise self._unwritable() from None
        items = next(_lists_of(whole, len(rows)), None)
        if items is None:
            raise self._unwritable()
        counted = iter(rows)
        items[:] = [item for item in items if not item or next(counted).number not in numbers]
        written = json.dumps(
            whole, ensure_ascii=text.isascii(), indent=2 if "\n " in text else None
        )
        content = f"{written}\n".encode(encoding, errors="backslashreplace")
        path.write_bytes(gzip.compress(content) if is_packed else content)

    def _unwritable(self) -> InputError:
        return InputError(
            f"{self.origin} cannot be written again in its own layout. Save it as JSON Lines, a "
            "JSON list, CSV, Parquet or .xlsx."
        )


TrainingFile = LineFile | ParquetFile | WholeFile


def open_files(
    sources: Sequence[str | Path], columns: Columns, encoding: str | None
) -> list[TrainingFile]:
    if not sources:
        raise InputError("Give the training file, with --training-data.")
    files: dict[Path, TrainingFile] = {}
    for path, origin, sheet in (file for source in sources for file in locate(str(source))[0]):
        if not path.is_file():
            raise InputError(f"{origin} is read several times over, so it must be a plain file.")
        if path.suffix.lower() in (".parquet", ".pq"):
            file: TrainingFile | None = ParquetFile(path, origin)
        else:
            file = LineFile.open(path, origin, columns, encoding)
        files[path.resolve()] = file or WholeFile(path, origin, sheet, columns, encoding)
    return list(files.values())


def _lists_of(value: Any, count: int) -> Iterator[list[Any]]:
    if isinstance(value, list) and sum(map(bool, value)) == count:
        yield value
    elif isinstance(value, dict):
        for held in value.values():
            yield from _lists_of(held, count)
