"""The shape that every format is brought into before its layout is recognised."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from unlearner.data.records import limits
from unlearner.data.records.cells import is_blank

Cells = dict[str, Any]
"""A row's values, by column key."""

_SPACING = re.compile(r"[\s_\-'\"\ufeff\u200b]+")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The same for "Option A", "option_a" and "optionA:"."""
    return _SPACING.sub("", name).casefold().strip("#*:") or name.strip()


@dataclass
class Table:
    origin: str
    names: dict[str, str] = field(default_factory=dict)
    """Each column's name as written, by its key."""
    rows: list[tuple[str, Cells]] = field(default_factory=list)
    """Each row's source and cells."""
    repeated: set[str] = field(default_factory=set)
    """Keys that several columns share."""
    notes: list[str] = field(default_factory=list)
    is_document: bool = False
    """Running text, to which column options do not apply."""
    encoding: str = ""
    """Empty for a format that has no choice of one."""
    encoding_notes: list[str] = field(default_factory=list)

    def add(self, place: str, cells: Cells) -> None:
        if not all(map(is_blank, cells.values())):
            self.rows.append((f"{self.origin}, {place}" if place else self.origin, cells))
            limits.enforce(len(self.rows), limits.MAX_ROWS, "rows", self.origin)

    def add_named(self, place: str, values: Iterable[tuple[str, Any]]) -> None:
        """Add a row that brings its own column names."""
        cells: Cells = {}
        for name, value in values:
            key = column_key(name)
            if key in cells:
                self.repeated.add(key)
            self.names.setdefault(key, name)
            cells[key] = value
        self.add(place, cells)

    def set_header(self, names: Sequence[str]) -> list[str]:
        """Declare the columns, and return their keys in order."""
        keys = [column_key(name) for name in names]
        for key, name in zip(keys, names, strict=True):
            if key in self.names:
                self.repeated.add(key)
            self.names.setdefault(key, name)
        return keys


def document(origin: str, passages: Iterable[tuple[str, str]]) -> Table:
    """Running text, given as (place, text) pairs."""
    table = Table(origin, {"text": "text"}, is_document=True)
    for place, text in passages:
        table.add(place, {"text": text})
    return table
