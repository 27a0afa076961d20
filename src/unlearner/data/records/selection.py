"""Pick rows by what a column holds. A row that is missed would be trained in, so be generous."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from unlearner.core.errors import InputError
from unlearner.core.folding import WORD, as_fact, as_name, as_typed, word_key
from unlearner.core.identifiers import phone_keys
from unlearner.core.names import same_name
from unlearner.core.text import keys
from unlearner.data.records.cells import ZeroPadded, cell_text, structure_in
from unlearner.data.records.table import Cells, Table, column_key
from unlearner.data.records.wording import counted, listed, quoted

Conditions = tuple[tuple[str, str], ...]

# 007 is a code, which may be another person's than 7, and 12E3 is a seat.
_NUMBER = re.compile(
    r"[+-]?(?:(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+|\d(?:\.\d+)?e[+-]?\d{1,2})",
    re.ASCII,
)
_COMMA_ZERO = re.compile(r"(?<=^\d),00?$|(?<=\d\d),00?$")
_PHONE = re.compile(r"\+?(?:[ ()-]*\d){9,15}", re.ASCII)
_PLAIN_WORDS = re.compile(r"(?:[^\W\d_]| )+")
_SURNAME_FIRST = re.compile(r"([^,\d]+),([^,\d]+)")


def conditions(where: str | Iterable[str] | Mapping[str, object]) -> Conditions:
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
    """Judges each row in turn, and remembers the values that it met."""

    def __init__(self, where: Conditions) -> None:
        self._where = where
        self._wanted: dict[str, dict[str, set[str]]] = {}
        for column, value in where:
            self._wanted.setdefault(column_key(column), {})[value] = _spellings(value)
        self._met: dict[str, dict[str, list[str]]] = {key: {} for key in self._wanted}
        """For each column, every text that it held, with the wanted values that it is equal to."""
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
        for key, met in self._met.items():
            texts = self._meet(key, cells.get(key))
            if not any(met[text] for text in texts):
                missed[key] = not any(texts)
        if missed and all(missed.values()):
            self._blank.setdefault(table.names[next(iter(missed))], []).append(source)
        return not missed

    def require_every_value(self, source: str) -> None:
        """A misspelt value would leave rows in the model that were meant to go."""
        for column, value in self._where:
            met = self._met[column_key(column)]
            if not any(value in equal for equal in met.values()):
                nearest_first = dict.fromkeys([*self._alike(column, value), *met])
                raise InputError(
                    f"{source}: no row has {quoted(value)} in {quoted(column)}, "
                    f"which holds {listed(nearest_first, 30)}."
                )

    def notes(self) -> list[str]:
        """On rows that are kept and might belong to the same person."""
        notes = [
            f"--where keeps {counted(len(sources), 'row')} whose {quoted(column)} is blank: "
            f"{'; '.join(sources[:5])}{' and more' if len(sources) > 5 else ''}. "
            f'Fill them in, or add --where "{column}=" to forget them too.'
            for column, sources in self._blank.items()
        ]
        for column, value in self._where:
            if alike := self._alike(column, value):
                notes.append(
                    f"--where keeps the rows with {listed(alike, 10)} in {quoted(column)}, which "
                    f"is not quite {quoted(value)}. Repeat --where to forget them too."
                )
        return notes

    def _meet(self, key: str, cell: Any) -> list[str]:
        """Note the cell's text or, in a list, each item's, and return them."""
        values = held if isinstance(held := structure_in(cell), list) and held else [cell]
        texts = [cell_text(value, key) for value in values]
        if isinstance(cell, str):
            # The sheet shows 007 and holds the number 7, and either may be typed.
            texts.append(cell.stored if isinstance(cell, ZeroPadded) else cell_text(cell, key))
        for text in texts:
            if text not in self._met[key]:
                self._met[key][text] = _equal_values(text, self._wanted[key])
        return texts

    def _alike(self, column: str, value: str) -> list[str]:
        key, name, parts = column_key(column), as_name(value), set(keys(value))

        def is_alike(text: str) -> bool:
            if name.isdecimal():
                return as_name(text).lstrip("0") == name.lstrip("0") != ""
            others = set(keys(text))
            return len(name) > 2 and bool(others) and (parts <= others or others <= parts)

        unselected = (text for text, equal in self._met[key].items() if not equal)
        return list(filter(is_alike, unselected))


def _equal_values(text: str, wanted: dict[str, set[str]]) -> list[str]:
    spellings = _spellings(text)
    alike = (value for value, own in wanted.items() if spellings & own)
    # Names with the same letters may still differ in where their words break.
    return [v for v in alike if not _PLAIN_WORDS.fullmatch(f"{text} {v}") or same_name(text, v)]


def _spellings(value: str) -> set[str]:
    """Two values are the same if they share one."""
    text = as_typed(value)
    if _NUMBER.fullmatch(number := _COMMA_ZERO.sub("", text)):
        digits = f"{Decimal(number.replace(',', '')):f}"
        return {digits.rstrip("0").rstrip(".") if "." in digits else digits}
    if _PHONE.fullmatch(text):
        # Without its area's code, a number could be anyone's.
        return {as_name(text), *([] if text.isdecimal() else phone_keys(text)[:-1])}
    # A dot or a hyphen tells one address from another.
    if "@" in text or not as_name(text):
        return {text}
    orders = [re.sub(r" -$", "-", text)]
    if inverted := _SURNAME_FIRST.fullmatch(text):
        orders.append(f"{inverted[2]} {inverted[1]}")
    return set(map(_name_with_signs, orders))


def _name_with_signs(text: str) -> str:
    """As generous as `as_name`, except that A+ is not A-, nor 1.5 mg 15 mg."""
    return "".join(word_key(part) if WORD.fullmatch(part) else part for part in as_fact(text))
