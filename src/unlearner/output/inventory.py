"""List every file of a model's folder, and compare a folder with a report's list."""

import filecmp
import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from unlearner.core.digests import file_digest
from unlearner.report import Report
from unlearner.report.redaction import is_standard
from unlearner.report.schema import BASE, WITHHELD

FINDER_FILE = ".DS_Store"
"""macOS creates this file in any folder that it has shown."""
_BOOKKEEPING = (".git", ".cache/huggingface")
"""The folders of download tools. Their contents change while the model does not."""
_ALWAYS_LISTED = re.compile(r"(base/)?[^/]*\.(json|txt|model|jinja|tiktoken|safetensors)")
_TOKENIZER_FILE = re.compile(r"(tokenizer|vocab|chat_template\.)[^/]*|[^/]*\.(model|tiktoken)")
_CARD = re.compile(
    rb"---\s+library_name: \w+\s+(base_model: \S+\s+)?---\s+"
    rb"A language model modified with unlearner\. The original model's licence applies\.\s+"
)
_SLOW_TO_HASH = 1 << 24
"""In bytes. The digest of a larger file is remembered for as long as the file is unchanged."""


class Differences(NamedTuple):
    """The names of the files that differ between a folder and a report's list."""

    changed: list[str]
    missing: list[str]
    added: list[str]


def entries(folder: Path, skipped: tuple[str, ...] = ()) -> dict[str, Path]:
    """Every file and folder below `folder`, by relative name. Links are not followed."""

    def fail(error: OSError) -> None:
        # A folder that is only compared may contain unreadable ones, such as lost+found.
        if not (skipped and isinstance(error, PermissionError)):
            raise error

    listed = {}
    for parent, folders, files in os.walk(folder, onerror=fail):
        for path in (Path(parent, name) for name in folders + files):
            relative = path.relative_to(folder).as_posix()
            name = os.fsencode(relative).decode(errors="backslashreplace")
            if name in skipped and path.name in folders:
                folders.remove(path.name)
            elif path.name != FINDER_FILE or not is_plain_file(path):
                listed[name] = path
    return dict(sorted(listed.items()))


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def model_files(folder: Path, *, saved: bool = False) -> dict[str, Path]:
    """A model's files, by their names in a fingerprint. `saved` means that `forget` wrote it."""
    listed = entries(folder, () if saved else _BOOKKEEPING)
    # The files of a subfolder named "base" must not be mistaken for the base model's.
    files = {f"./{n}" if n.startswith(BASE) else n: path for n, path in listed.items()}
    return {name: path for name, path in files.items() if not is_plain_folder(path)}


def is_always_listed(name: str) -> bool:
    """Whether every fingerprint lists a file of this name, even an incomplete one."""
    return bool(_ALWAYS_LISTED.fullmatch(name))


def sha256(path: Path) -> str:
    if not path.is_file() or not os.access(path, os.R_OK):
        # A link to a folder or to nothing, someone else's file, or a pipe, which would never end.
        return hashlib.sha256(os.fsencode(path.readlink() if path.is_symlink() else "")).hexdigest()
    status = path.stat()
    # A run checks an earlier result several times, so the digests of large files are cached.
    read = _sha256 if status.st_size > _SLOW_TO_HASH else _sha256.__wrapped__
    return read(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1024)
def _sha256(path: Path, state: tuple[int, ...]) -> str:
    return file_digest(path)


def compare(listed: Mapping[str, str], present: Mapping[str, Path]) -> Differences:
    """Compare digests with files. A file whose name is redacted is recognised by its contents."""
    withheld = [name for name in listed if name.removeprefix(BASE).startswith(WITHHELD)]
    named = [name for name in listed if name not in withheld]
    sought = Counter((name.startswith(BASE), listed[name]) for name in withheld)
    added = []
    for name in sorted(present.keys() - set(named)):
        may_be_withheld = withheld and not is_standard(name.removeprefix(BASE))
        if may_be_withheld and sought[key := (name.startswith(BASE), sha256(present[name]))]:
            sought[key] -= 1
        else:
            added.append(name)
    missing = [name for name in named if name not in present]
    for name in withheld:
        if sought[key := (name.startswith(BASE), listed[name])]:
            sought[key] -= 1
            missing.append(name)
    changed = [name for name in named if name in present and sha256(present[name]) != listed[name]]
    return Differences(changed, missing, added)


def compare_saved(report: Report, folder: Path) -> Differences:
    """How `folder` differs from the model that `forget` saved, leaving aside an adapter's base."""
    present = model_files(folder, saved=True) if folder.is_dir() else {}
    model = report.fingerprints.get("new")
    listed = {n: d for n, d in (model.files if model else {}).items() if not n.startswith(BASE)}
    changed, missing, added = compare(listed, present)
    if report.saved_as != "nothing" and not (model and "" in model.complete):
        # Version 0.1.0 listed only some of what it saved, and nothing after --no-audit.
        unlisted = [name for name in added if not (model and is_always_listed(name))]
        added = [n for n in added if n not in unlisted or not _was_saved(n, present[n], report)]
    return Differences(changed, missing, added)


def could_be_saved(name: str) -> bool:
    """Whether saving a model can write a file of this name."""
    return is_standard(name) or bool(_TOKENIZER_FILE.fullmatch(name))


def _was_saved(name: str, path: Path, report: Report) -> bool:
    """Whether version 0.1.0 wrote this file, although its report does not list it."""
    if not path.is_file() or not could_be_saved(name):
        return False
    if name == "README.md":
        return bool(_CARD.fullmatch(path.read_bytes()))
    if is_standard(name):
        return True
    copied_from = Path(report.original, name)
    if not copied_from.is_absolute():
        return path.suffix in (".model", ".tiktoken")
    return copied_from.is_file() and filecmp.cmp(copied_from, path, shallow=False)
