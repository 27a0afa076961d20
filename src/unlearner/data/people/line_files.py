"""Training files that are read a line at a time, and whose other lines keep their bytes."""

import codecs
import csv
import gzip
import io
import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from unlearner.core.errors import InputError
from unlearner.core.progress import Tick, silent
from unlearner.data.people.rows import Row
from unlearner.data.records import Columns, limits
from unlearner.data.records.files import DELIMITED, JSON, MARKDOWN, suffix_of
from unlearner.data.records.formats.damage import reporting_damage
from unlearner.data.records.formats.decoding import codec_name, detect
from unlearner.data.records.formats.delimited import find_separator
from unlearner.data.records.formats.json_rows import JSON_START
from unlearner.data.records.layouts.messages import is_chat

_HEAD, _MOST_SAMPLED, _LONGEST_LINE = 1 << 16, 1 << 20, 1 << 26
_ROWS_A_TICK = 2000
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF-")
_MARKED = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_NO_COLUMN_NAME = re.compile(r"@|\d{3}|(?:\S+\s+){5}")
_FENCE = re.compile(r"```\w*\s*")
_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)

Piece = tuple[str, str, dict[str, Any] | None]
"""Some lines as they are written, their place, and their cells if they are a record."""


@dataclass(frozen=True)
class LineFile:
    path: Path
    origin: str
    encoding: str
    mark: bytes
    layout: str
    head: str
    columns: Columns

    @classmethod
    def open(
        cls, path: Path, origin: str, columns: Columns, encoding: str | None
    ) -> "LineFile | None":
        """None for a format that has to be read whole."""
        with _unpacked(path, origin) as (file, _):
            head = file.read(_HEAD)
            if head.startswith(_BINARY) or b"git-lfs" in head[:40]:
                return None
            mark = next((mark for mark in _MARKED if head.startswith(mark)), b"")
            name = _MARKED.get(mark) or encoding or detect(_sample(head, file)) or "utf-8"
        text = head[len(mark) :].decode(name := codec_name(name), errors="replace")
        suffix, body = suffix_of(path), _FENCE.sub("", text, 1) if text[:3] == "```" else text
        layout = "text" if suffix in ("", ".txt", ".text", *MARKDOWN) else ""
        layout = "table" if suffix in DELIMITED else layout
        if suffix in JSON or (JSON_START.match(body) and suffix not in MARKDOWN):
            layout = "json" if _has_a_value_a_line(body, suffix) else ""
        return cls(path, origin, name, mark, layout, text, columns) if layout else None

    def rows(self, tick: Tick = silent) -> Iterator[Row]:
        records = (piece for piece in self._pieces(tick) if piece[2] is not None)
        for number, (_, place, cells) in enumerate(records, 1):
            yield Row(number, place, cells or {})

    def write_without(self, numbers: Container[int], path: Path, tick: Tick = silent) -> None:
        with self.path.open("rb") as file:
            is_packed = file.read(2) == b"\x1f\x8b"
        with path.open("wb") as raw, gzip.GzipFile("", "wb", 6, raw) if is_packed else raw as file:
            file.write(self.mark)
            number = 0
            for text, _, cells in self._pieces(tick):
                number += cells is not None
                if cells is None or number not in numbers:
                    file.write(text.encode(self.encoding))

    def _pieces(self, tick: Tick) -> Iterator[Piece]:
        size = self.path.stat().st_size
        with _unpacked(self.path, self.origin) as (file, raw):
            file.read(len(self.mark))
            text = io.TextIOWrapper(file, self.encoding, newline="")
            read = {"json": self._json, "table": self._table, "text": _text}[self.layout]
            for count, piece in enumerate(read(self._lines(text))):
                if not count % _ROWS_A_TICK:
                    tick(raw.tell(), size)
                yield piece
        tick(size, size)

    def _lines(self, text: IO[str]) -> Iterator[str]:
        try:
            while line := text.readline(_LONGEST_LINE + 1):
                limits.enforce(len(line), _LONGEST_LINE, "characters in a line", self.origin)
                yield line
        except UnicodeError:
            raise InputError(
                f"{self.origin}: not text in {self.encoding}. Name its encoding with --encoding."
            ) from None

    def _json(self, lines: Iterable[str]) -> Iterator[Piece]:
        for number, line in enumerate(lines, 1):
            body, place = line.strip(" \t\r\n,\ufeff\x1a"), f"line {number}"
            if body in ("", "[", "]") or _FENCE.fullmatch(body):
                yield line, place, None
                continue
            try:
                value = _DECODER.decode(body)
            except (ValueError, RecursionError):
                raise InputError(f"{self.origin}, {place}: not one JSON value.") from None
            name = "text" if isinstance(value, str) else "messages"
            yield line, place, (value if isinstance(value, dict) else {name: value}) or None

    def _table(self, lines: Iterable[str]) -> Iterator[Piece]:
        head = self.head.replace("\r\n", "\n").replace("\r", "\n")
        separator, header = find_separator(head, self.columns)
        names = [str(cell).strip() or f"column {at}" for at, cell in enumerate(header.cells, 1)]
        above = header.position + 1
        if not header.fit and any(map(_NO_COLUMN_NAME.search, names)):
            names, above = [], 0
        taken: list[str] = []

        def noted() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line

        reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                is_filled, place = any(map(str.strip, cells)), f"line {reader.line_num}"
                is_record = is_filled and above <= 0 and cells != list(header.cells) * bool(names)
                above -= is_filled
                if len(names) == 1:
                    cells = [separator.join(cells)]
                yield "".join(taken), place, _named(names, cells) if is_record else None
                taken.clear()
        except csv.Error:
            raise InputError(
                f"{self.origin}, line {reader.line_num}: a quoted cell is not closed, or has text "
                'after its closing quote. Inside one, write a quotation mark twice ("").'
            ) from None


def _text(lines: Iterable[str]) -> Iterator[Piece]:
    for number, line in enumerate(lines, 1):
        yield line, f"line {number}", {"text": line.strip()} if line.strip() else None


def _named(names: list[str], cells: list[str]) -> dict[str, str]:
    """No cell is lost to a repeated name, or for want of one."""
    named: dict[str, str] = {}
    for at, cell in enumerate(cells):
        is_free = at < len(names) and names[at] not in named
        named[names[at] if is_free else f"column {at + 1}"] = cell
    return named


def _has_a_value_a_line(head: str, suffix: str) -> bool:
    lines = list(islice(filter(str.strip, re.split(r"[\r\n]+", head)), 2))
    if len(lines) < 2:
        return suffix != ".json" and not head.lstrip().startswith("[")
    try:
        first = _DECODER.decode(lines[0].strip().rstrip(","))
    except (ValueError, RecursionError):
        return False
    return not isinstance(first, list) or is_chat(first)


def _sample(head: bytes, file: IO[bytes]) -> bytes:
    """The opening, and the later lines that say anything about the encoding."""
    if b"\0" in head:
        return head
    sample = bytearray(head + file.readline(_LONGEST_LINE))
    while len(sample) < _MOST_SAMPLED and (line := file.readline(_LONGEST_LINE)):
        if not line.isascii():
            sample += line
    return bytes(sample)


@contextmanager
def _unpacked(path: Path, origin: str) -> Iterator[tuple[Any, IO[bytes]]]:
    try:
        raw = path.open("rb")
    except OSError as error:
        raise InputError(f"{origin}: cannot be opened ({error.strerror}).") from None
    with raw:
        if raw.peek(2)[:2] != b"\x1f\x8b":
            yield raw, raw
            return
        with reporting_damage(origin, "gzip"), gzip.GzipFile(fileobj=raw) as file:
            yield file, raw
