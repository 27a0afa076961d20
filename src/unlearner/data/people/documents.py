"""Divide running text into rows, each of which is a document, a conversation or a line."""

import re
from collections.abc import Iterator, Sequence

from unlearner.data.people.other_people import find_people, person_key
from unlearner.data.records.table import Row, Table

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


def passages(table: Table, is_only_file: bool) -> Iterator[Row]:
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
