"""Helpers for messages, which keep them short however large the input is."""

from collections.abc import Iterable, Sequence

_LONGEST_QUOTE = 60
"""In characters. That is enough to find the text in its file."""
_MOST_LINES = 10
"""A list of problems should fit on one screen."""
LONGEST_CAUSE = 200
"""In characters. The message of a parser or a server can contain a whole file."""


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def listed(names: Iterable[str], most: int = 20) -> str:
    return first_few(list(map(quoted, names)), most)


def first_few(names: Sequence[str], most: int = 5) -> str:
    """The first names, and the number of the others. Five paths fit on one or two lines."""
    shown, more = ", ".join(names[:most]), len(names) - most
    return f"{shown} and {more:,} more" if more > 0 else shown


def itemised(lines: Sequence[str]) -> str:
    shown, more = "".join(f"\n  {line}" for line in lines[:_MOST_LINES]), len(lines) - _MOST_LINES
    return f"{shown}\n  and {more:,} more" if more > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def cause(error: BaseException) -> str:
    """Why a library failed, in a few words."""
    return first_line(error)[:LONGEST_CAUSE] or type(error).__name__
