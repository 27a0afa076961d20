"""Helpers for messages about a file, which keep them short however large the file is."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from unlearner.core.errors import InputError


def quoted(text: str, width: int = 60) -> str:
    return repr(text if len(text) <= width else text[:width] + "…")


def listed(names: Iterable[str], most: int = 20) -> str:
    items = list(names)
    shown = ", ".join(quoted(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def itemised(lines: Sequence[str], most: int = 10) -> str:
    shown = "".join(f"\n  {line}" for line in lines[:most])
    return shown if len(lines) <= most else f"{shown}\n  and {len(lines) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cause(error: BaseException) -> str:
    """The first line of an error's message."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@contextmanager
def reporting_damage(origin: str, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    # Parsers raise many types on a damaged file, and a Rust panic is not an Exception.
    except BaseException as error:
        raise InputError(f"{origin}: cannot be read as {kind} ({cause(error)}).") from error
