"""Read the training files once, and keep their rows compressed in memory for searching.

Running text is divided into rows, each of which is a document, a conversation or a line.
"""

import pickle
import re
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import regex
from ahocorasick_rs import BytesAhoCorasick

from unlearner.core.errors import InputError
from unlearner.core.folding import word_key
from unlearner.core.progress import Progress, Tick
from unlearner.core.wording import quoted
from unlearner.data.people import FoundRow
from unlearner.data.people.fields import decoded
from unlearner.data.people.other_people import find_people, person_key
from unlearner.data.records import Columns, limits
from unlearner.data.records.files import locate, open_tables
from unlearner.data.records.layouts.roles import recognise
from unlearner.data.records.table import Cells, Row, Table

_BLOCK_ROWS = 64
"""Small enough that unpacking a block for one row is quick, and large enough to compress well."""
_BLOCKS_CACHED = 256
"""How many unpacked blocks are kept in memory. Each person's search visits many of the same."""
_FEWEST_TOKEN_IDS = 8
"""A list of at least this many integers is assumed to be tokenised text."""

_BOUNDARIES = tuple(
    map(re.compile, (r"\n(?=#{1,3} |[-=*_]{3,}\s*\n)", r"\n(?:[^\S\n]*\n){2,}", r"\n\s*\n", r"\n"))
)
"""From the coarsest to the finest: a heading or a rule, two empty lines, one, and a line end."""
_FEWEST_PEOPLE_IN_LIST = 3
"""A list or a log names at least this many different people."""
_NAMED_SHARE_IN_LIST = 0.8
"""In a list or a log, at least this share of the parts name someone."""
_MOST_PEOPLE_IN_DOCUMENT = 10
"""A letter or a case note names only a few people. A text with more is a collection."""
_PARTS_EXAMINED = 200
"""This many parts are enough to tell a collection from a single document."""

_NOT_A_COLUMN_NAME = regex.compile(r"@|\d{3}|(?:\S+\s+){7}")
_ENCODED = re.compile(r"\\[ux]|&#?\w+;|%[0-9A-Fa-f]{2}")
_PUNCTUATION = regex.compile(r"[^\p{L}\p{M}\p{N}\0-\x7f]+|[ʹʻʼʾʿ]")
_NOT_SEARCHED = bytes(c for c in range(128) if not chr(c).isalnum() and chr(c) not in ",}")
_LOWER_CASE = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ}", b"abcdefghijklmnopqrstuvwxyz,")
_DIGITS_ONLY = bytes(c if chr(c) in "0123456789" else ord(" ") for c in range(256))


@dataclass
class TrainingFile:
    """One file of the index. `RowIndex.read` fills in its tables and row ids."""

    path: Path
    origin: str
    """Its name in messages."""
    name: Path
    """Its path inside the folder that was given, or else its file name."""
    sheet: str | None
    tables: list[Table] = field(default_factory=list)
    row_ids: range = range(0)
    has_unreadable_rows: bool = False


class Section(NamedTuple):
    """One table's part of the index. Its first row has the id `start`."""

    start: int
    file: TrainingFile
    table: Table


class RowIndex:
    """Every row of the training files. Row ids count from 0, across all files."""

    def __init__(
        self, sources: Sequence[str | Path], columns: Columns | None, encoding: str | None
    ) -> None:
        """Lists the files. `read` then reads them."""
        if not sources:
            raise InputError("Give the training file, with --training-data.")
        self.columns = replace(columns or Columns(), is_search=True, is_data_row=_is_data_row)
        self.encoding, self.notes = encoding, list[str]()
        files: dict[tuple[Path, str | None], TrainingFile] = {}
        for source in sources:
            located, notes = locate(str(source))
            self.notes += notes
            folder = Path(source).expanduser()
            for path, origin, sheet in located:
                name = path.relative_to(folder) if folder in path.parents else Path(path.name)
                key = path.resolve(), None if sheet == "*" else sheet
                files.setdefault(key, TrainingFile(path, origin, name, sheet))
        self.files, self.sections, self.size = list(files.values()), list[Section](), 0
        self._blocks: list[bytes] = []
        self._search_texts: list[bytes] = []
        self._hits: dict[str, Sequence[int]] = {}
        self._block = lru_cache(_BLOCKS_CACHED)(self._unpack)

    def read(self, progress: Progress) -> None:
        limits.within_memory(lambda: self._store(self._read_files(progress)), self.files[0].origin)

    def open(self, file: TrainingFile, path: Path, tick: Tick) -> list[Table]:
        """The tables of `path`, which is this file or a copy of it."""
        encoding = file.tables[0].encoding if file.tables else self.encoding
        columns = self.columns
        if file.tables and not any(table.other_text for table in file.tables):
            # The file has no header, so the first row of its copy must be read as data too.
            columns = replace(columns, is_data_row=bool)
        return open_tables(path, file.origin, file.sheet, columns, encoding or None, tick)

    def section(self, row_id: int) -> Section:
        return self.sections[bisect_right(self.sections, row_id, key=lambda s: s.start) - 1]

    def row(self, row_id: int) -> Row:
        block, at = divmod(row_id, _BLOCK_ROWS)
        return Row(*pickle.loads(self._block(block)[at]))

    def cells(self, row_id: int) -> tuple[dict[str, Any], dict[str, str]]:
        """A row's values, and the speaker of each trained column, by column name."""
        section, row = self.section(row_id), self.row(row_id)
        names = section.table.names
        if len(self.sections) > 1:
            # An id in customers.csv is a customer's, and is unrelated to another file's ids.
            names = names | {"id": f"{section.table.sheet or section.file.name.stem} id"}
        cells = {names.get(key, key): value for key, value in row.cells.items()}
        speakers = {
            names.get(key, key): who for key, who in self.trained_columns(row.cells).items()
        }
        return cells | _names_outside_cells(row, section), speakers

    def trained_columns(self, cells: Cells) -> dict[str, str]:
        """Who speaks in each column that a trainer reads. Plain text counts as the user's."""
        return _speakers(tuple(k for k, value in cells.items() if value is not None), self.columns)

    @cached_property
    def column_names(self) -> set[str]:
        return {name for section in self.sections for name in section.table.names.values()}

    def found_row(self, row_id: int, reason: str, shared: bool = False) -> FoundRow:
        file = self.section(row_id).file
        return FoundRow(file.origin, row_id - file.row_ids.start + 1, reason, shared)

    def look_up(self, fragments: Iterable[str]) -> None:
        """Find the rows that contain each fragment, all in one pass. See `_search_text`."""
        if not (new := [fragment for fragment in set(fragments) if fragment not in self._hits]):
            return
        hits = [array("I") for _ in new]
        automaton = BytesAhoCorasick([fragment.encode(errors="replace") for fragment in new])
        for block, packed in enumerate(self._search_texts):
            text, row_id, done = zlib.decompress(packed), block * _BLOCK_ROWS, 0
            for at, _, end in automaton.find_matches_as_indexes(text, overlapping=True):
                row_id, done = row_id + text.count(b"\n", done, end), end
                if not hits[at] or hits[at][-1] != row_id:
                    hits[at].append(row_id)
        self._hits.update(zip(new, hits, strict=True))

    def rows_with(self, fragments: Iterable[str]) -> Sequence[int]:
        """The sorted ids of the rows that contain any of the fragments.

        Each new fragment costs a pass over the index, so first call `look_up` with many at once.
        """
        self.look_up(fragments := list(fragments))
        hits = [self._hits[fragment] for fragment in fragments if self._hits[fragment]]
        return hits[0] if len(hits) == 1 else sorted(set().union(*hits))

    def _read_files(self, progress: Progress) -> Iterator[tuple[Row, Section]]:
        for file in self.files:
            start = self.size
            file.tables = self.open(file, file.path, progress.stage("Reading the file"))
            for table in file.tables:
                self.sections.append(section := Section(self.size, file, table))
                for row in _passages(table, len(self.files) == 1) if table.is_document else table:
                    if self.size - section.start < _BLOCK_ROWS:
                        self._note_unreadable(row, section)
                    self.size += 1
                    yield row, section
                self.notes += table.notes_with_origin()
                table.rows, table.stream = [], ()
            file.row_ids = range(start, self.size)
        self.notes = list(dict.fromkeys(self.notes))

    def _store(self, rows: Iterator[tuple[Row, Section]]) -> None:
        # The pickles never leave this process, so no untrusted data is unpickled.
        while block := list(islice(rows, _BLOCK_ROWS)):
            pickled = [pickle.dumps(tuple(row)) for row, _ in block]
            texts = (f"{r.cells}{_names_outside_cells(r, section) or ''}" for r, section in block)
            self._blocks.append(zlib.compress(pickle.dumps(pickled), 1))
            self._search_texts.append(zlib.compress(b"\n".join(map(_search_text, texts)), 1))

    def _unpack(self, block: int) -> list[bytes]:
        return pickle.loads(zlib.decompress(self._blocks[block]))

    def _note_unreadable(self, row: Row, section: Section) -> None:
        unreadable = [key for key, value in row.cells.items() if _is_token_ids_or_binary(value)]
        for key in unreadable:
            self.notes.append(
                f"{section.table.origin}: the column {quoted(section.table.names.get(key, key))} "
                "contains token ids or binary data, which cannot be searched."
            )
        others = (str(value) for key, value in row.cells.items() if key not in unreadable)
        if unreadable and not any(regex.search(r"\p{L} \p{L}|\p{Lo}", text) for text in others):
            section.file.has_unreadable_rows = True


@lru_cache(maxsize=256)
def _speakers(keys: tuple[str, ...], columns: Columns) -> dict[str, str]:
    if not (roles := recognise(keys, columns)):
        return {}
    speakers = dict.fromkeys(roles.used, "user") | dict.fromkeys(roles.replies, "assistant")
    return speakers | {roles.system: "system"} if roles.system else speakers


def _passages(table: Table, is_only_file: bool) -> Iterator[Row]:
    """The rows of a text. One of several files is a single row, unless it is a collection.

    Args:
        table: A text file, or the pages of a PDF.
        is_only_file: If so, the file cannot be a single record, and it is always divided.
    """
    rows = list(table)
    if not table.encoding:
        pages = [row.cells["text"] for row in rows]
        is_divided = is_only_file or _is_collection(pages)
        yield from rows if is_divided else [Row(table.origin, {"text": "\n\n".join(pages)})]
        return
    for row in rows:
        whole, line, done = row.cells["text"], 1, 0
        for text in (parts := list(_divided(whole, must_divide=is_only_file))):
            start = whole.index(text, done)
            first = line + whole.count("\n", done, start)
            line, done = first + text.count("\n"), start + len(text)
            source = f"{table.origin}, line {first}" if len(parts) > 1 else table.origin
            yield Row(source, {"text": text}, (first, line))


def _divided(text: str, level: int = 0, *, must_divide: bool = False) -> Iterator[str]:
    text = text.strip()
    for at in range(level, len(_BOUNDARIES)) if "\n" in text else ():
        parts = [part for part in _BOUNDARIES[at].split(text) if part.strip()]
        if len(parts) > 1 and (must_divide or _is_collection(parts)):
            for part in parts:
                yield from _divided(part, at + 1)
            return
    yield text


def _is_collection(parts: Sequence[str]) -> bool:
    """Whether the parts are about different people."""
    if len(parts := parts[:_PARTS_EXAMINED]) < _FEWEST_PEOPLE_IN_LIST:
        return False
    named = [person_key(part[slice(*span)]) for part in parts for span in find_people(part)[:1]]
    people = len(set(named))
    is_list = people >= _FEWEST_PEOPLE_IN_LIST and len(named) >= _NAMED_SHARE_IN_LIST * len(parts)
    return is_list or people > _MOST_PEOPLE_IN_DOCUMENT


def _names_outside_cells(row: Row, section: Section) -> dict[str, str]:
    """A document's file name, or a row's key in a JSON object, may name the person too."""
    if section.table.is_document and row.source == section.table.origin:
        return {"(file name)": section.file.name.stem}
    return {"(key)": row.position} if isinstance(row.position, str) else {}


def _search_text(text: str) -> bytes:
    """The text that fragments are looked up in.

    It has the row's normalised letters, digits and commas, and then each number between spaces.
    """
    if ("\\" in text or "&" in text or "%" in text) and _ENCODED.search(text):
        text = decoded(text)
    if not text.isascii():
        text = word_key(_PUNCTUATION.sub(" ", text))
    content = text.encode(errors="replace")
    numbers = b" ".join(content.translate(_DIGITS_ONLY).split())
    return b"%b %b " % (content.translate(_LOWER_CASE, _NOT_SEARCHED), numbers)


def _is_data_row(cells: Sequence[str]) -> bool:
    return any(_NOT_A_COLUMN_NAME.search(cell) or find_people(cell) for cell in cells)


def _is_token_ids_or_binary(value: Any) -> bool:
    if isinstance(value, bytes):
        return b"\0" in value
    text = str(value) if isinstance(value, list | str) else ""
    return bool(regex.match(rf"\[+(?:'?-?\d+'?[,\s]+){{{_FEWEST_TOKEN_IDS}}}", text))
