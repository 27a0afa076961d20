"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from unlearner.core.errors import reporting_damage
from unlearner.core.progress import Tick
from unlearner.data.records import limits
from unlearner.data.records.formats.decoding import BinaryFile
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Row, Table

_BATCH_ROWS = 256
"""Small, because the size of dictionary-encoded values is unknown until they are decoded."""


def read_parquet(file: BinaryFile, columns: Columns, tick: Tick) -> Table:
    table = Table(file.origin)
    table.stream = _rows(file, table, columns.size_factor, tick)
    return table


def _rows(file: BinaryFile, table: Table, size_factor: int, tick: Tick) -> Iterator[Row]:
    origin = file.origin
    with file.open() as content, reporting_damage(origin, "Parquet"):
        parquet = pq.ParquetFile(content)
        metadata = parquet.metadata
        cells = metadata.num_rows * metadata.num_columns
        limits.enforce(metadata.num_rows, limits.MAX_ROWS * size_factor, "rows", origin)
        limits.enforce(cells, limits.MAX_CELLS * size_factor, "cells", origin)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        declared = sum(group.total_byte_size for group in groups)
        limits.enforce(declared, file.max_bytes, "bytes when unpacked", origin)

        keys = table.set_header(parquet.schema_arrow.names)
        stored = (parquet.schema_arrow.metadata or {}).values()
        table.other_text += [value.decode(errors="replace") for value in stored]
        number = unpacked = 0
        for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
            arrays = [_plain(array) for array in batch.columns]
            unpacked += sum(array.nbytes for array in arrays)
            limits.enforce(unpacked, file.max_bytes, "bytes when unpacked", origin)
            for values in zip(*(array.to_pylist() for array in arrays), strict=True):
                number += 1
                yield Row(f"{origin}, row {number}", dict(zip(keys, values, strict=True)), number)
            tick(number, metadata.num_rows)


def _plain(array: pa.Array) -> pa.Array:
    """Convert an array to a type whose Python values are exact."""
    if pa.types.is_dictionary(array.type):
        return array.dictionary_decode()
    if pa.types.is_float32(array.type):
        # Widened directly, 1.1 would become 1.10000002384186.
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
        # Python's datetime has no nanoseconds.
        return array.cast(pa.timestamp("us", array.type.tz), safe=False)
    return array
