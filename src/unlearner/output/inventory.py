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
"""What macOS leaves in any folder that it has shown."""
_BOOKKEEPING = (".git", ".cache/huggingface")
"""Of the programs that fetch models. It changes while the model does not."""
_ALWAYS_LISTED = re.compile(r"(base/)?[^/]*\.(json|txt|model|jinja|tiktoken|safetensors)")
_TOKENIZER_FILE = re.compile(r"(tokenizer|vocab|chat_template\.)[^/]*|[^/]*\.(model|tiktoken)")
_CARD = re.compile(
    rb"---\s+library_name: \w+\s+(base_model: \S+\s+)?---\s+"
    rb"A language model modified with unlearner\. The original model's licence applies\.\s+"
)
_SLOW_TO_HASH = 1 << 24
"""In bytes. The digest of a larger file is remembered for as long as the file is unchanged."""


class Differences(NamedTuple):
    changed: list[str]
    missing: list[str]
    added: list[str]


def entries(folder: Path, skipped: tuple[str, ...] = ()) -> dict[str, Path]:
    """Whatever is below `folder`, by relative name. Links are listed, and not followed."""

    def fail(error: OSError) -> None:
        # Nothing in a folder that is only compared can be lost, and disks have a lost+found.
        if not (skipped and isinstance(error, PermissionError)):
            raise error

    listed = {}
    for parent, folders, files in os.walk(folder, onerror=fail):
        for path in (Path(parent, name) for name in folders + files):
            name = os.fsencode(path.relative_to(folder).as_posix()).decode(
                errors="backslashreplace"
            )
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
    """By their names in a fingerprint. `saved` says that `forget` wrote the folder."""
    listed = entries(folder, () if saved else _BOOKKEEPING)
    # A subfolder named like the prefix must not hide behind the base model's files.
    files = {f"./{n}" if n.startswith(BASE) else n: path for n, path in listed.items()}
    return {name: path for name, path in files.items() if not is_plain_folder(path)}


def is_always_listed(name: str) -> bool:
    """Whether even a fingerprint that is not complete would hold a file of this name."""
    return bool(_ALWAYS_LISTED.fullmatch(name))


def sha256(path: Path) -> str:
    if not path.is_file() or not os.access(path, os.R_OK):
        # A link to a folder or to nothing, someone else's file, or a pipe, which would never end.
        return hashlib.sha256(os.fsencode(path.readlink() if path.is_symlink() else "")).hexdigest()
    status = path.stat()
    # One run looks at an earlier result several times.
    read = _sha256 if status.st_size > _SLOW_TO_HASH else _sha256.__wrapped__
    return read(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1024)
def _sha256(path: Path, state: tuple[int, ...]) -> str:
    return file_digest(path)


def compare(listed: Mapping[str, str], present: Mapping[str, Path]) -> Differences:
    """A file whose name is withheld is recognised by its contents."""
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
