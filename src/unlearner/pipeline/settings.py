"""Gather a method's settings from a TOML file and from overrides."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from unlearner.core.errors import InputError
from unlearner.data.records.formats.decoding import decode

_LARGEST_FILE = 1 << 20
"""In bytes. A larger file is not read, because it cannot be a list of settings."""


def gather(
    config: str | Path | None,
    overrides: Mapping[str, Any] | None,
    encoding: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Return the file's settings with the overrides applied, under normalised names."""
    from_file = {} if config is None else _read(Path(config), encoding, warn)
    found = [*from_file.items(), *(overrides or {}).items()]
    return {key.strip().lower().replace("-", "_"): value for key, value in found}


def _read(path: Path, encoding: str | None, warn: Callable[[str], None]) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than a settings file may be (1 MB).")
        text, _, notes = decode(path.read_bytes(), str(path), encoding)
        for note in notes:
            warn(f"{path}: {note}")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as lr = 1e-4 or tune = "full".'
        ) from error
