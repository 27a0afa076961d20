"""Sizes past which a file is refused instead of exhausting memory."""

import mmap
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from unlearner.core.errors import InputError

Read = TypeVar("Read")

MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
MAX_CELLS = 50_000_000
MAX_NESTING = 100
MAX_MESSAGES = 2_000
MAX_PAGES = 20_000
MAX_FILES = 100_000
HEADER_SEARCH_ROWS = 50
# A search holds its rows compressed, in about a tenth of the memory that records take.
SEARCH_SIZE_FACTOR = 10


def enforce(amount: int, limit: int, unit: str, origin: str) -> None:
    if amount > limit:
        raise InputError(f"{origin}: over the limit of {limit:,} {unit}. Use a smaller part of it.")


def within_memory(read: Callable[[], Read], origin: str) -> Read:
    with suppress(MemoryError):
        return read()
    # Only here, with the traceback gone, has what was read so far been freed.
    raise InputError(f"{origin}: too large for the memory that is free. Use a smaller part of it.")


def require_memory(size: int) -> None:
    """For before a native library, which aborts the process where Python would raise."""
    try:
        mmap.mmap(-1, max(size, 1)).close()
    except OSError:
        raise MemoryError from None
