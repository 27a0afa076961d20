"""Turn a cell of any format into the text that a user sees in it."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from unlearner.core.wording import quoted
from unlearner.data.records import limits

_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")
_OPENS_STRUCTURE = re.compile(r"""\s*[\[{]\s*[\[\]{("']""")


class RowError(Exception):
    """A problem with one row. The code that catches it adds the file and the row number."""


class JsonNumber(str):
    """A JSON number, as the exact text that the file has."""

    __slots__ = ()


class ZeroPadded(str):
    """An id, such as 007, that its spreadsheet stores as a number."""

    stored: str


@dataclass(frozen=True)
class Unreadable:
    """A cell without a value, which is an error only if its column is read."""

    cause: str

    def __str__(self) -> str:
        return self.cause


def number_text(number: float) -> str:
    """A float as Excel shows it. Digits after the fifteenth are rounding noise, and are dropped."""
    is_whole = math.isfinite(number) and number == int(number) and abs(number) < 1e21
    return f"{Decimal(repr(number)):f}".removesuffix(".0") if is_whole else f"{number:.15g}"


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))


def cell_text(value: Any, column: str) -> str:
    """The cell as normalised text. Raises `RowError` if it cannot be read as text."""
    text = str(value) if isinstance(value, str) else _as_text(value, column)
    if not text.isascii():
        if _LONE_SURROGATE.search(text):
            raise RowError(f"{quoted(column)} has half of a Unicode character (a lone surrogate)")
        # macOS may store an accent separately from its letter, which tokenizes differently.
        text = unicodedata.normalize("NFC", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\0").strip()


def cell_structure(value: Any, column: str) -> list[Any] | dict[Any, Any]:
    """The list or object in a cell. CSV and Excel cells contain it as JSON or Python text."""
    if isinstance(value, str):
        value = _parse_literal(value.strip())
    if isinstance(value, Unreadable):
        raise RowError(value.cause)
    if not isinstance(value, list | dict):
        raise RowError(f"{quoted(column)} should contain a list")
    return value


def structure_in(value: Any) -> Any:
    """If the value is the text of a list or an object, that list or object. Otherwise the value."""
    if isinstance(value, str) and _OPENS_STRUCTURE.match(value):
        parsed = _parse_literal(value.strip())
        if isinstance(parsed, list | dict) and depth(parsed) <= limits.MAX_NESTING:
            return parsed
    return value


def depth(value: Any) -> int:
    """How deeply lists and objects are nested in the value."""
    levels, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        levels += 1
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    return levels


def _parse_literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=JsonNumber, parse_float=JsonNumber)
    # NumPy prints ['a' 'b'], which Python would read as the one string 'ab'.
    if re.search(r"""['"]\s+['"]""", text) and not re.search(r"""['"],\s*['"]""", text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _as_text(value: Any, column: str) -> str:
    match value:
        case None | []:
            return ""
        case bool():
            return "true" if value else "false"
        case float():
            return "" if math.isnan(value) else number_text(value)
        case Unreadable():
            raise RowError(value.cause)
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case int() | Decimal() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise RowError(f"{quoted(column)} contains binary data, not text") from None
        case [str() as only]:
            return only
    kind = "a list" if isinstance(value, list) else "an object"
    raise RowError(f"{quoted(column)} contains {kind}, not text")
