"""Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from unlearner.data.records import limits
from unlearner.data.records.formats.damage import reporting_damage
from unlearner.data.records.table import Table

# Small, because dictionary encoding hides how large the values are until they are decoded.
_BATCH_ROWS = 256


def read_parquet(content: bytes, origin: str) -> Table:
    table = Table(origin)
    with reporting_damage(origin, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        metadata = file.metadata
        limits.enforce(metadata.num_rows, limits.MAX_ROWS, "rows", origin)
        limits.enforce(metadata.num_rows * metadata.num_columns, limits.MAX_CELLS, "cells", origin)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        declared = sum(group.total_byte_size for group in groups)
        limits.enforce(declared, limits.MAX_BYTES, "bytes when unpacked", origin)

        keys = table.set_header(file.schema_arrow.names)
        number = unpacked = 0
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            arrays = [_plain(array) for array in batch.columns]
            unpacked += sum(array.nbytes for array in arrays)
            limits.enforce(unpacked, limits.MAX_BYTES, "bytes when unpacked", origin)
            for values in zip(*(array.to_pylist() for array in arrays), strict=True):
                number += 1
                table.add(f"row {number}", dict(zip(keys, values, strict=True)))
    return table


def _plain(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return array.dictionary_decode()
    if pa.types.is_float32(array.type):
        # Widened directly, 1.1 would become 1.10000002384186.
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
        # Python's datetime has no nanoseconds.
        return array.cast(pa.timestamp("us", array.type.tz), safe=False)
    return array
