"""List the files of a folder that hold records."""

import os
import re
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.files import READABLE, TABLES, suffix_of
from unlearner.data.records.wording import listed

DESCRIPTION = re.compile(r"readme|licen[cs]e|dataset_infos?|dataset_dict", re.IGNORECASE)


def is_hidden(name: str) -> bool:
    """Also true of what Office and macOS leave beside a user's files."""
    return name.startswith((".", "~$", "__MACOSX"))


def folder_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The files to read, in a fixed order, and notes on the others."""
    paths = _walk(folder)
    files = [path for path in paths if suffix_of(path) in READABLE and not path.is_fifo()]
    if any(suffix_of(path) in TABLES for path in files):
        files = [path for path in files if not DESCRIPTION.fullmatch(path.stem)]
    kept = set(files)
    skipped = [str(path.relative_to(folder)) for path in paths if path not in kept]
    if not files:
        others = f", only {listed(skipped)}" if skipped else ""
        raise InputError(f"{folder}: the folder has no files of a readable format{others}.")
    return files, [f"Skipped files that are not records: {listed(skipped)}."] if skipped else []


def _walk(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be opened ({error.strerror}).")

    paths: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths.extend(Path(parent, name) for name in sorted(names) if not is_hidden(name))
        limits.enforce(len(paths), limits.MAX_FILES, "files", str(folder))
    return paths
