"""Turn bytes into text."""

import codecs
import re

import chardet

from unlearner.core.errors import InputError
from unlearner.data.records.wording import quoted

_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_WORD_AROUND = re.compile(r'[^\s,;|"\x80-\U0010ffff]{0,20}[^\0-\x7f][^\s,;|"]{0,20}')


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {quoted(encoding)} is no text encoding. Give a Python codec's name, "
            "such as utf-8, cp1251 or big5."
        ) from None
    return codecs.lookup(encoding).name


def decode(content: bytes, origin: str, encoding: str | None = None) -> tuple[str, str, list[str]]:
    """The text, its encoding and, since no code page is certain, a note on how to check it."""
    encoding = codec_name(encoding or detect(content) or "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{origin}, line {line}: not text in {encoding}. Name its encoding with --encoding, "
            "or save it as UTF-8."
        ) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{origin}, line {line}: a NUL byte, as in a binary file or in UTF-16 read as "
            f"{encoding}. Remove it, or name the encoding with --encoding."
        )
    if encoding.startswith("utf") or not (first := _NOT_ASCII.search(text)):
        return text, encoding, []
    word = _WORD_AROUND.search(text, max(first.start() - 20, 0)) or first
    note = (
        f"Read as {encoding}, which gives {quoted(word[0])}. If that is garbled, "
        "name the right encoding with --encoding."
    )
    return text, encoding, [note]


def detect(content: bytes) -> str | None:
    name = chardet.detect(
        content,
        max_bytes=max(len(content), 1),
        # With DOS and mainframe code pages in the running, short Windows files are misread.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=["utf-7"],
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    # Plain ASCII is named after its superset here, and UTF-8 is the one to tell users.
    return "utf-8" if name == "cp1252" and content.isascii() else name
