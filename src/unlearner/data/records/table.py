"""The common form of every file format: a table of rows with named cells."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple, Self

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.cells import is_blank

VOCABULARY = tomllib.loads((files(__package__) / "vocabulary.toml").read_text(encoding="utf-8"))

Cells = dict[str, Any]
"""A row's values, by column key."""

_SPACING = re.compile(r"[\s_\-'\"\ufeff\u200b]+")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The same for "Option A", "option_a" and "optionA:"."""
    return _SPACING.sub("", name).casefold().strip("#*:") or name.strip()


class Row(NamedTuple):
    source: str
    """The file and the row, for messages."""
    cells: Cells
    position: Any = None
    """Where a writer finds the row: its first and last line in a text file, its key in a JSON
    list or object, or its number in a sheet, a Parquet file or a PDF."""


@dataclass
class Table:
    """A file or a sheet. Its `names` and `notes` are complete once `stream` has been read."""

    origin: str
    names: dict[str, str] = field(default_factory=dict)
    """Each column's name as written, by its key."""
    stream: Iterable[Row] = ()
    """Reads the rows from the file. It can be iterated only once."""
    rows: list[Row] = field(default_factory=list)
    """Empty until `load` is called."""
    repeated: set[str] = field(default_factory=set)
    """Keys that several columns share."""
    notes: list[str] = field(default_factory=list)
    other_text: list[str] = field(default_factory=list)
    """The file's text outside its rows, such as a title."""
    is_document: bool = False
    """Whether it is running text. Column options do not apply to that."""
    sheet: str = ""
    json_paths: list[tuple[str, ...]] = field(default_factory=list)
    """If the file is one JSON value, the keys that lead to each container with an item per row."""
    encoding: str = ""
    """Empty for a binary format."""
    encoding_notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Row]:
        """The rows that are not empty, as they are read."""
        with adding_encoding_note(self.encoding_notes):
            for row in self.rows or self.stream:
                if not all(map(is_blank, row.cells.values())):
                    yield row

    def notes_with_origin(self) -> list[str]:
        """All notes, each starting with the name of the file."""
        return [f"{self.origin}: {note}" for note in self.encoding_notes + self.notes]

    def load(self) -> Self:
        """Read all rows into `rows`."""
        self.rows = list(islice(self, limits.MAX_ROWS + 1))
        limits.enforce(len(self.rows), limits.MAX_ROWS, "rows", self.origin)
        return self

    def named_cells(self, values: Iterable[tuple[str, Any]]) -> Cells:
        """Declare these columns, and return their values by key."""
        cells: Cells = {}
        for name, value in values:
            key = column_key(name)
            if key in cells:
                # The value gets a key of its own, so that a search still sees it.
                self.repeated.add(key)
                key = f"{key} {len(cells) + 1}"
            elif key not in self.names:
                self.names[key] = name
            cells[key] = value
        return cells

    def set_header(self, names: Iterable[str]) -> list[str]:
        """Declare the columns, and return their keys in order."""
        return list(self.named_cells((name, None) for name in names))


def document(origin: str, passages: Iterable[Row]) -> Table:
    """Running text, in the column "text" of each passage."""
    return Table(origin, {"text": "text"}, passages, is_document=True)


@contextmanager
def adding_encoding_note(encoding_notes: Iterable[str]) -> Iterator[None]:
    """Add the first note on the encoding to any `InputError` that is raised.

    A wrong encoding usually causes some other error, such as a column that is not found.
    """
    try:
        yield
    except InputError as error:
        raise InputError("\n".join([str(error), *list(encoding_notes)[:1]])) from error.__cause__
