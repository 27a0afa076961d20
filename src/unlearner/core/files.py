"""Files that only their owner can read, written whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unlearner.core.errors import InputError

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
DRAFT = r"\.unlearner-\w{8}\.draft"
"""The name of what a kill inside `replacing` leaves behind."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a new private file to write, which then takes the place of `path` in one step."""
    # A fixed name could be a link, or a file of the user's.
    descriptor, name = tempfile.mkstemp(".draft", ".unlearner-", path.parent)
    os.close(descriptor)
    draft = Path(name)
    try:
        yield draft
        # Some libraries write a file of their own and move it over the draft.
        draft.chmod(PRIVATE_FILE)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_new_file(path: Path, *, overwrite: bool) -> None:
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if path.is_dir() or not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write the file {path}.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")


def make_private_folder(folder: Path) -> None:
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    folder.chmod(PRIVATE_FOLDER)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
