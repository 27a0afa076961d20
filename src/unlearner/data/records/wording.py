"""Write messages about a file, and keep them short however large it is."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from unlearner.core.errors import InputError

LISTED = 10


def quoted(text: str, width: int = 60) -> str:
    return repr(text if len(text) <= width else text[:width] + "…")


def listed(names: Iterable[str], most: int = 20) -> str:
    items = list(names)
    shown = ", ".join(quoted(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def itemised(lines: Sequence[str]) -> str:
    shown = "".join(f"\n  {line}" for line in lines[:LISTED])
    return shown if len(lines) <= LISTED else f"{shown}\n  and {len(lines) - LISTED:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cause(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@contextmanager
def reporting_damage(origin: str, kind: str) -> Iterator[None]:
    """Report a parser's failure as bad input."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    # Binary parsers fail in many ways on a damaged file, and a Rust panic is no Exception.
    except BaseException as error:
        raise InputError(f"{origin}: cannot be read as {kind} ({cause(error)}).") from error
