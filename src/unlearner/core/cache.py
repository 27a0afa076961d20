"""Store slow results on disk, under a digest of everything that they depend on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from unlearner._version import __version__
from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.files import PRIVATE_FOLDER, write_atomically

T = TypeVar("T")

_FORMAT = 1


def usual_cache() -> str:
    return os.environ.get("UNLEARNER_CACHE") or "~/.cache/unlearner"


def cache_folder(wanted: bool | str | Path) -> Path | None:
    """Create the cache's folder. True means the default folder, and False means no cache."""
    if wanted is False:
        return None
    folder = Path(usual_cache() if wanted is True else wanted).expanduser().resolve()
    try:
        # The folder is private, because it contains what is to be forgotten.
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot keep a cache in {folder}: {error.strerror}. Name another folder."
        ) from error
    return folder


class Memo(Protocol):
    """Returns a stored value, or computes and stores it."""

    def get(self, name: str, kind: type[T], compute: Callable[[], T]) -> T: ...


@dataclass(frozen=True)
class Cache:
    """A `Memo` that stores JSON files in `folder`. Without a folder, it always computes."""

    folder: Path | None
    key: object
    """Everything that the values depend on."""

    def get(self, name: str, kind: type[T], compute: Callable[[], T], *more_key: object) -> T:
        if self.folder is None:
            return compute()
        identity = digest([_FORMAT, __version__, self.key, *more_key])
        path, adapter = self.folder / f"{name}-{identity[:32]}.json", TypeAdapter(kind)
        try:
            return adapter.validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            value = compute()
        write_atomically(path, adapter.dump_json(value).decode())
        return value
