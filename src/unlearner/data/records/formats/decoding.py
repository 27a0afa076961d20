"""Read a file's bytes, and turn them into text, a chunk at a time."""

import codecs
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import chardet

from unlearner.core.errors import InputError, reporting_damage, reporting_os_errors
from unlearner.core.progress import Tick, silent
from unlearner.core.wording import quoted
from unlearner.data.records import limits

_CHUNK_BYTES = 2**18
"""How much of a file is read at a time."""
_ENCODING_SAMPLE_CHUNKS = 4
"""The encoding is detected from about this many chunks of text."""
_GZIP_START = b"\x1f\x8b"
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_WORD_AROUND = re.compile(r'[^\s,;|"\x80-\U0010ffff]{0,20}[^\0-\x7f][^\s,;|"]{0,20}')
_OPENING_FENCE = re.compile(r"```\w* *(?=\n)")
_CLOSING_FENCE = re.compile(r"(?<=\n)```\s*\Z")


class BinaryFile:
    """A file that can be read several times, even if it is a pipe. Gzip is unpacked."""

    def __init__(self, path: Path, origin: str, max_bytes: int) -> None:
        self.path, self.origin, self.max_bytes = path, origin, max_bytes
        self._piped = None
        with self._open_raw() as raw:
            if not raw.seekable():
                self._piped = b"".join(self._limited_chunks(raw))
        with self._open_raw() as raw:
            self.is_gzip = raw.read(2) == _GZIP_START
            self.size = raw.seek(0, io.SEEK_END)
            limits.enforce(self.size, max_bytes, "bytes", origin)
            if self.is_gzip:
                raw.seek(max(self.size - 4, 0))
                declared = int.from_bytes(raw.read(), "little")
                limits.enforce(declared, max_bytes, "bytes when unpacked, or is cut short", origin)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self._open_raw() as raw:
            if not self.is_gzip:
                yield raw
                return
            with reporting_damage(self.origin, "gzip"), gzip.GzipFile(fileobj=raw) as unpacked:
                yield unpacked

    def chunks(self, tick: Tick = silent) -> Iterator[bytes]:
        with self.open() as file:
            for chunk in self._limited_chunks(file):
                tick((file.fileobj if self.is_gzip else file).tell(), self.size)
                yield chunk

    def _open_raw(self) -> Any:
        with reporting_os_errors(f"{self.origin}: cannot be opened"):
            return self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    def _limited_chunks(self, file: Any) -> Iterator[bytes]:
        # A pipe has no size, and an archive may declare a false one.
        total = 0
        while chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES):
            total += len(chunk)
            limits.enforce(total, self.max_bytes, "bytes", self.origin)
            yield chunk


class TextFile:
    """The decoded text of a file, with Unix line ends. It can be read several times."""

    def __init__(self, file: BinaryFile, encoding: str | None, tick: Tick) -> None:
        self.file, self.origin, self.tick = file, file.origin, tick
        sample = _encoding_sample(file.chunks())
        self.encoding = codec_name(encoding or _detect(sample))
        self.notes = _encoding_notes(sample.decode(self.encoding, "replace"), self.encoding)
        self._is_fenced = False
        self.head = next(self.chunks(), "")

    def skip_code_fence(self) -> None:
        """Ignore the ``` lines around data that was pasted from a chat.

        Line numbers do not change.
        """
        if opening := _OPENING_FENCE.match(self.head):
            self._is_fenced, self.head = True, self.head[opening.end() :]

    def chunks(self) -> Iterator[str]:
        decoded = _decoded(self.file.chunks(self.tick), self.encoding, self.origin)
        for at, text in enumerate(decoded):
            if self._is_fenced:
                text = _CLOSING_FENCE.sub("", text if at else _OPENING_FENCE.sub("", text, 1))
            yield text

    def lines(self) -> Iterator[str]:
        unfinished: list[str] = []
        for chunk in self.chunks():
            *lines, rest = chunk.split("\n")
            if lines:
                lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            unfinished.append(rest)
            yield from [f"{line}\n" for line in lines]
        yield "".join(unfinished)


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {quoted(encoding)} is not a text encoding. Give a Python codec's name, "
            "such as utf-8, cp1251 or big5."
        ) from None
    return codecs.lookup(encoding).name


def decode(content: bytes, origin: str, encoding: str | None = None) -> tuple[str, list[str]]:
    """The text and, because detection can be wrong, a note on how to check its encoding."""
    encoding = codec_name(encoding or _detect(content))
    text = "".join(_decoded([content], encoding, origin))
    return text, _encoding_notes(text, encoding)


def _decoded(chunks: Iterable[bytes], encoding: str, origin: str) -> Iterator[str]:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    line = 1
    for at, (chunk, following) in enumerate(pairwise(chain(chunks, [b""]))):
        try:
            text = decoder.decode(chunk, final=not following)
        except UnicodeError as error:
            line += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{origin}, line {line}: not text in {encoding}. Name its encoding with "
                "--encoding, or save it as UTF-8."
            ) from None
        text = text if at else text.lstrip("\ufeff")
        text = text if following else text.rstrip("\x1a\0")
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{origin}, line {line}: a NUL byte, as in a binary file or in UTF-16 read as "
                f"{encoding}. Remove it, or name the encoding with --encoding."
            )
        line += text.count("\n")
        yield text


def _encoding_sample(chunks: Iterator[bytes]) -> bytes:
    """The start of the file, and the later non-ASCII lines, which reveal the encoding."""
    sample = next(chunks, b"")
    if b"\0" in sample:
        return sample[:_CHUNK_BYTES]
    for chunk in chunks:
        if not chunk.isascii():
            sample += b"".join(line for line in chunk.splitlines(True) if not line.isascii())
        if len(sample) > _ENCODING_SAMPLE_CHUNKS * _CHUNK_BYTES:
            break
    return sample


def _detect(content: bytes) -> str:
    name = chardet.detect(
        content,
        max_bytes=max(len(content), 1),
        # If DOS and mainframe code pages are candidates, short Windows files are misread.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=["utf-7"],
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    # chardet reports plain ASCII as cp1252. UTF-8 is the better name to show.
    return "utf-8" if not name or (name == "cp1252" and content.isascii()) else name


def _encoding_notes(text: str, encoding: str) -> list[str]:
    if encoding.startswith("utf") or not (first := _NOT_ASCII.search(text)):
        return []
    word = _WORD_AROUND.search(text, max(first.start() - 20, 0)) or first
    return [
        f"Read as {encoding}, which gives {quoted(word[0])}. If that is garbled, "
        "name the right encoding with --encoding."
    ]
