"""Size limits, so that a large file is refused instead of exhausting memory."""

import mmap
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from unlearner.core.errors import InputError

T = TypeVar("T")

MAX_BYTES = 2**30
"""Records take several times the size of their file in memory."""
MAX_ROWS = 5_000_000
"""Each row costs memory, however short it is."""
MAX_CELLS = 50_000_000
"""A small spreadsheet or Parquet file can declare any number of cells."""
MAX_NESTING = 100
"""Nested values are read recursively, so this stays far below Python's recursion limit."""
MAX_MESSAGES = 2_000
"""Each reply of a conversation is a record with all earlier turns, so the cost is quadratic."""
MAX_PAGES = 20_000
"""Extracting the text of a PDF is slow."""
MAX_FILES = 100_000
"""A folder with more files was probably named by mistake."""
HEADER_SEARCH_ROWS = 50
"""The header must be among this many non-empty rows at the top."""
SEARCH_SIZE_FACTOR = 10
"""A search compresses its rows to about a tenth of the memory that records need."""


def enforce(amount: int, limit: int, unit: str, origin: str) -> None:
    if amount > limit:
        raise InputError(f"{origin}: over the limit of {limit:,} {unit}. Use a smaller part of it.")


def within_memory(read: Callable[[], T], origin: str) -> T:
    """Call `read`, and turn a `MemoryError` into an `InputError`."""
    with suppress(MemoryError):
        return read()
    # Raised outside the handler, so that the traceback and the data that it refers to are freed.
    raise InputError(f"{origin}: too large for the memory that is free. Use a smaller part of it.")


def require_memory(size: int) -> None:
    """Raise `MemoryError` unless this many bytes can be allocated.

    Call it before a native library that would abort the process instead.
    """
    try:
        mmap.mmap(-1, max(size, 1)).close()
    except OSError:
        raise MemoryError from None
