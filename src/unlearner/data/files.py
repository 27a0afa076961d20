"""Writes that survive a crash whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which then takes the place of `path` in one step."""
    draft = path.with_name(f"{path.name}.draft")
    yield draft
    flush(draft)
    draft.replace(path)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
