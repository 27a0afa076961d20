"""Write private files atomically, and never overwrite an input, a key or a ledger."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from unlearner.core.errors import InputError

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
DRAFT = r"\.unlearner-\w{8}\.draft"
"""Matches the temporary file that remains if a process is killed inside `replacing`."""

_SIGNATURE_BYTES = 256
"""This much of a file is enough to recognise the kinds below."""
_NEVER_REPLACED = {
    "a ledger": rb'\{"format":\d+,"request":\d+,',
    "a ledger's key": rb'\{"format":\d+,"secret":"',
    "a signing key": rb"-----BEGIN [A-Z ]*KEY-----|ssh-ed25519 ",
    "a database, such as a memory store": rb"SQLite format 3\x00",
}


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a private temporary file, and move it to `path` in one step when the block ends.

    Without `overwrite`, this raises `InputError` if another program has created `path` by then.
    """
    remove_abandoned_drafts(path.parent)
    with _new_draft(path.parent) as draft:
        yield draft
        # Some libraries write a file of their own and move it over the draft.
        draft.chmod(PRIVATE_FILE)
        flush(draft)
        if overwrite:
            draft.replace(path)
        else:
            _publish_as_new(draft, path)


def write_atomically(path: Path, text: str, *, overwrite: bool = True) -> None:
    """Write a private UTF-8 file in one step. See `replacing`."""
    with replacing(path, overwrite=overwrite) as draft:
        draft.write_bytes(text.encode())


def require_new_file(path: Path, *, overwrite: bool) -> None:
    """Raise `InputError` unless the path can be written.

    Even with `overwrite`, a key, a ledger or a memory store is never replaced.
    """
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if path.is_dir() or not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write the file {path}.")
    remove_abandoned_drafts(parent)
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            opening = file.read(_SIGNATURE_BYTES).lstrip()
            for kind, pattern in _NEVER_REPLACED.items():
                if re.match(pattern, opening):
                    raise InputError(f"{path} is {kind}, which is never replaced.")
    if os.path.lexists(path) and not overwrite:
        raise _already_exists(path)


def require_apart(outputs: Iterable[object], inputs: Iterable[object]) -> None:
    """Raise `InputError` if an output is an input, is inside an input, or is another output.

    Links are resolved first. Values that are not paths, such as a loaded model, are ignored.
    """
    taken = {real_path(given): given for given in inputs if isinstance(given, str | Path) and given}
    for output in outputs:
        if not isinstance(output, str | Path):
            continue
        path = real_path(output)
        for other, given in taken.items():
            # On a case-insensitive disk, one file has several real paths.
            is_same = path == other or (path.exists() and other.exists() and path.samefile(other))
            if is_same or (other.is_dir() and path.is_relative_to(other)):
                raise InputError(
                    f"Writing {output} would replace or change {given}, which this run also uses. "
                    "Choose another name."
                )
        taken[path] = output


def real_path(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this accepts a loop of links and an unknown user's home."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the temporary files of killed processes. A running process keeps its own locked."""
    for draft in folder.glob(".unlearner-*.draft"):
        if re.fullmatch(DRAFT, draft.name) and draft.is_file() and not draft.is_symlink():
            with suppress(OSError), draft.open("rb") as file:
                _lock(file.fileno(), waits=False)
                draft.unlink()


def parse_unambiguous_json(content: bytes) -> Any:
    """Raises `ValueError` if a field is given twice, since readers differ on which one counts."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise ValueError("A field is given twice.")
        return fields

    return json.loads(content, object_pairs_hook=without_repeats)


def make_private_folder(folder: Path) -> None:
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    folder.chmod(PRIVATE_FOLDER)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _new_draft(folder: Path) -> Iterator[Path]:
    """Yield a temporary file that is locked until the block ends, and is then deleted."""
    while True:
        # A fixed name could be a link, or a file of the user's.
        descriptor, name = tempfile.mkstemp(".draft", ".unlearner-", folder)
        draft = Path(name)
        with os.fdopen(descriptor, "rb") as file:
            try:
                _lock(descriptor, waits=True)
            except OSError:
                # Without locks, no other run can conclude that it is abandoned.
                file.close()
            try:
                # Another run may have removed it before it was locked.
                if draft.exists():
                    yield draft
                    return
            finally:
                draft.unlink(missing_ok=True)


def _lock(descriptor: int, *, waits: bool) -> None:
    if sys.platform == "win32":
        raise OSError("Windows cannot rename a file that is locked.")
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _publish_as_new(draft: Path, path: Path) -> None:
    """Give the draft the name `path`, unless that name exists."""
    try:
        try:
            os.link(draft, path)
        except OSError:
            # The disk has no hard links, so reserve the name first.
            path.touch(PRIVATE_FILE, exist_ok=False)
            draft.replace(path)
    except FileExistsError:
        raise _already_exists(path) from None


def _already_exists(path: Path) -> InputError:
    return InputError(f"{path} already exists. Choose another name, or add --overwrite.")
