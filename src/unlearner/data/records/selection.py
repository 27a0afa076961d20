"""Select rows for `--where`. Matching is generous, because a missed row would be trained on."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from unlearner.core.errors import InputError
from unlearner.core.folding import WORD, as_fact, as_name, as_typed, word_key
from unlearner.core.identifiers import phone_keys
from unlearner.core.names import same_name
from unlearner.core.text import keys
from unlearner.core.wording import counted, listed, quoted
from unlearner.data.records.cells import ZeroPadded, cell_text, structure_in
from unlearner.data.records.table import Cells, Table, column_key

Conditions = tuple[tuple[str, str], ...]

_NUMBER = re.compile(
    r"[+-]?(?:(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+|\d(?:\.\d+)?e[+-]?\d{1,2})",
    re.ASCII,
)
"""Excludes 007, which may be a different person's code from 7, and the seat number 12E3."""
_COMMA_ZERO = re.compile(r"(?<=^\d),00?$|(?<=\d\d),00?$")
_PHONE = re.compile(r"\+?(?:[ ()-]*\d){9,15}", re.ASCII)
_PLAIN_WORDS = re.compile(r"(?:[^\W\d_]| )+")
_SURNAME_FIRST = re.compile(r"([^,\d]+),([^,\d]+)")
_MOST_BLANK_ROWS_LISTED = 5
"""Enough to find the cause, and few enough for one note."""


def conditions(where: str | Iterable[str] | Mapping[str, object]) -> Conditions:
    """Parse `--where` into pairs of a column and a value."""
    if isinstance(where, Mapping):
        return tuple((column, str(value)) for column, value in where.items())
    pairs = []
    for text in [where] if isinstance(where, str) else where:
        column, equals, value = text.partition("=")
        if not equals or not column.strip():
            raise InputError(f"--where takes COLUMN=VALUE, such as ward=Surgery, not {text!r}.")
        pairs.append((column.strip(), value.strip()))
    return tuple(pairs)


class Selection:
    """Tests each row against the conditions, and remembers the values for later warnings."""

    def __init__(self, where: Conditions) -> None:
        self._where = where
        self._wanted: dict[str, dict[str, set[str]]] = {}
        for column, value in where:
            self._wanted.setdefault(column_key(column), {})[value] = _spellings(value)
        self._seen: dict[str, dict[str, list[str]]] = {key: {} for key in self._wanted}
        """For each column, every text seen in it, with the wanted values that it equals."""
        self._blank: dict[str, list[str]] = {}

    def matches(self, table: Table, source: str, cells: Cells) -> bool:
        if not self._where:
            return True
        for column, _ in self._where:
            if column_key(column) not in table.names or column_key(column) in table.repeated:
                raise InputError(
                    f"{table.origin}: --where needs exactly one column {quoted(column)}. "
                    f"The columns are {listed(table.names.values())}."
                )
        missed = {}
        for key, seen in self._seen.items():
            texts = self._record_texts(key, cells.get(key))
            if not any(seen[text] for text in texts):
                missed[key] = not any(texts)
        if missed and all(missed.values()):
            self._blank.setdefault(table.names[next(iter(missed))], []).append(source)
        return not missed

    def require_every_value(self, source: str) -> None:
        """Raise `InputError` for a value that no row has. It is probably misspelt."""
        for column, value in self._where:
            seen = self._seen[column_key(column)]
            if not any(value in equal for equal in seen.values()):
                nearest_first = dict.fromkeys([*self._similar_texts(column, value), *seen])
                raise InputError(
                    f"{source}: no row has {quoted(value)} in {quoted(column)}, "
                    f"which contains {listed(nearest_first, 30)}."
                )

    def notes(self) -> list[str]:
        """Warnings about unselected rows that might belong to the same person."""
        notes = [
            f"--where keeps {counted(len(sources), 'row')} whose {quoted(column)} is blank: "
            f"{'; '.join(sources[:_MOST_BLANK_ROWS_LISTED])}"
            f"{' and more' if len(sources) > _MOST_BLANK_ROWS_LISTED else ''}. "
            f'Fill them in, or add --where "{column}=" to forget them too.'
            for column, sources in self._blank.items()
        ]
        for column, value in self._where:
            if alike := self._similar_texts(column, value):
                notes.append(
                    f"--where keeps the rows with {listed(alike, 10)} in {quoted(column)}, which "
                    f"is not quite {quoted(value)}. Repeat --where to forget them too."
                )
        return notes

    def _record_texts(self, key: str, cell: Any) -> list[str]:
        """Record the cell's text, or the text of each item in a list, and return those texts."""
        values = parsed if isinstance(parsed := structure_in(cell), list) and parsed else [cell]
        texts = [cell_text(value, key) for value in values]
        if isinstance(cell, str):
            # A sheet may show 007 and store the number 7. The user may type either.
            texts.append(cell.stored if isinstance(cell, ZeroPadded) else cell_text(cell, key))
        for text in texts:
            if text not in self._seen[key]:
                self._seen[key][text] = _equal_values(text, self._wanted[key])
        return texts

    def _similar_texts(self, column: str, value: str) -> list[str]:
        """The column's unselected texts that resemble the value."""
        key, name, parts = column_key(column), as_name(value), set(keys(value))

        def is_alike(text: str) -> bool:
            if name.isdecimal():
                return as_name(text).lstrip("0") == name.lstrip("0") != ""
            others = set(keys(text))
            return len(name) > 2 and bool(others) and (parts <= others or others <= parts)

        unselected = (text for text, equal in self._seen[key].items() if not equal)
        return list(filter(is_alike, unselected))


def _equal_values(text: str, wanted: dict[str, set[str]]) -> list[str]:
    spellings = _spellings(text)
    alike = (value for value, own in wanted.items() if spellings & own)
    # Names with the same letters may still differ in where their words break.
    return [v for v in alike if not _PLAIN_WORDS.fullmatch(f"{text} {v}") or same_name(text, v)]


def _spellings(value: str) -> set[str]:
    """The normalised forms of a value. Two values are equal if they have one in common."""
    text = as_typed(value)
    if _NUMBER.fullmatch(number := _COMMA_ZERO.sub("", text)):
        digits = f"{Decimal(number.replace(',', '')):f}"
        return {digits.rstrip("0").rstrip(".") if "." in digits else digits}
    if _PHONE.fullmatch(text):
        # The form without an area code is dropped, because it could be anyone's.
        return {as_name(text), *([] if text.isdecimal() else phone_keys(text)[:-1])}
    # Dots and hyphens are significant in an e-mail address.
    if "@" in text or not as_name(text):
        return {text}
    orders = [re.sub(r" -$", "-", text)]
    if inverted := _SURNAME_FIRST.fullmatch(text):
        orders.append(f"{inverted[2]} {inverted[1]}")
    return set(map(_name_with_signs, orders))


def _name_with_signs(text: str) -> str:
    """Like `as_name`, except that A+ differs from A-, and 1.5 mg differs from 15 mg."""
    return "".join(word_key(part) if WORD.fullmatch(part) else part for part in as_fact(text))
