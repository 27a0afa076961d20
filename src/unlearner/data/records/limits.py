"""Sizes past which a file is refused instead of exhausting memory."""

from unlearner.data.errors import InputError

MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
MAX_CELLS = 50_000_000
MAX_NESTING = 100
MAX_MESSAGES = 2_000
MAX_PAGES = 20_000
MAX_FILES = 100_000
HEADER_SEARCH_ROWS = 50


def enforce(amount: int, limit: int, unit: str, origin: str) -> None:
    if amount > limit:
        raise InputError(f"{origin}: over the limit of {limit:,} {unit}. Use a smaller part of it.")
