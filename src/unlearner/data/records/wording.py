"""Keep messages short however large the file is."""

from collections.abc import Iterable, Sequence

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
