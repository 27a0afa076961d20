"""Pick rows by what a column holds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from unlearner.data.errors import InputError
from unlearner.data.records.cells import RowError, cell_text
from unlearner.data.records.record import Record
from unlearner.data.records.table import Cells, Table, column_key
from unlearner.data.records.wording import listed, quoted

Conditions = tuple[tuple[str, str], ...]

_MESSAGE = re.compile(r", message \d+$")


def conditions(where: str | Iterable[str] | Mapping[str, object]) -> Conditions:
    if isinstance(where, Mapping):
        return tuple((column, str(value)) for column, value in where.items())
    found = []
    for text in [where] if isinstance(where, str) else where:
        column, equals, value = text.partition("=")
        if not equals or not column.strip():
            raise InputError(f"--where takes COLUMN=VALUE, such as ward=Surgery, not {text!r}.")
        found.append((column.strip(), value.strip()))
    return tuple(found)


class Selection:
    """Marks the records of each table in turn, and remembers the values that it met."""

    def __init__(self, where: Conditions) -> None:
        self._where = where
        self._wanted: dict[str, set[str]] = {}
        for column, value in where:
            self._wanted.setdefault(column_key(column), set()).add(_fold(value))
        self._met: dict[str, dict[str, str]] = {key: {} for key in self._wanted}

    def marked(self, table: Table, records: Sequence[Record]) -> Sequence[Record]:
        if not self._where:
            return records
        for column, _ in self._where:
            if column_key(column) not in table.names or column_key(column) in table.repeated:
                raise InputError(
                    f"{table.origin}: --where needs exactly one column {quoted(column)}. "
                    f"The columns are {listed(table.names.values())}."
                )
        matches = {place: self._matches(place, cells) for place, cells in table.rows}
        if len(matches) < len(table.rows):
            raise InputError(f"{table.origin}: for --where, put each record on a line of its own.")
        return [replace(r, selected=matches[_MESSAGE.sub("", r.source)]) for r in records]

    def require_every_value(self, source: str) -> None:
        """A misspelt value would leave rows in the model that were meant to go."""
        for column, value in self._where:
            if _fold(value) not in (met := self._met[column_key(column)]):
                raise InputError(
                    f"{source}: no row has {quoted(value)} in {quoted(column)}, "
                    f"which holds {listed(met.values(), 30)}."
                )

    def _matches(self, place: str, cells: Cells) -> bool:
        try:
            texts = {key: cell_text(cells.get(key), key) for key in self._wanted}
        except RowError as error:
            raise InputError(f"{place}: {error}.") from None
        for key, text in texts.items():
            self._met[key].setdefault(_fold(text), text)
        return all(_fold(text) in self._wanted[key] for key, text in texts.items())


def _fold(text: str) -> str:
    return " ".join(cell_text(text, "--where").casefold().split())
