"""A training file's row, as the text that it holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unlearner.data.records.table import column_key

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_SPEAKER = ("role", "from")
_CUSTOMER = ("user", "human", "customer", "prompt", "question", "instruction", "input")
_STAFF = ("agent", "assignee", "operator", "rep", "handledby", "assignedto")


@dataclass
class Row:
    number: int
    """Among the file's records, from 1."""
    place: str
    cells: dict[str, Any]
    """By the columns' names as written."""

    @cached_property
    def parts(self) -> list[tuple[str, str]]:
        """Each text, after the role or the column that it belongs to."""
        return list(_parts(self.cells, ""))

    @cached_property
    def text(self) -> str:
        return "\n".join(text for _, text in self.parts)

    def without_staff(self) -> str:
        return "\n".join(text for role, text in self.parts if role not in _STAFF)

    def by_the_company(self) -> str:
        return "\n".join(text for role, text in self.parts if role not in _CUSTOMER)


def _parts(value: Any, role: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        turn = next((key for key in _SPEAKER if _is_speaker(value.get(key))), None)
        for key, held in value.items():
            if key != turn:
                yield from _parts(held, value[turn].lower() if turn else column_key(str(key)))
    elif isinstance(value, list | tuple):
        for held in value:
            yield from _parts(held, role)
    elif isinstance(value, float):
        yield role, f"{value:.15g}"
    elif value is not None and not isinstance(value, bool | bytes):
        # A cell, or a tool's arguments, can hold JSON of its own.
        text = str(value)
        yield role, _ESCAPE.sub(lambda m: chr(int(m[1], 16)), text) if "\\u" in text else text


def _is_speaker(value: object) -> bool:
    known = (*_CUSTOMER, "assistant", "gpt", "model", "system", "developer", "tool")
    return isinstance(value, str) and value.lower() in known
