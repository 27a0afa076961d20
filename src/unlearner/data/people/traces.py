"""Compute and match a ledger's traces.

A trace is a text that describes a name, an identifier or a row. A ledger stores the keyed digest of
each trace, so that it can recognise a request's rows in later files. The form of a trace must
therefore never change.
"""

import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from unlearner.core.folding import as_name, as_typed, letters
from unlearner.core.identifiers import (
    LOCAL_DIGITS,
    SERIAL_DIGITS,
    STREET_ABBREVIATIONS,
    Identifier,
    find_identifiers,
)
from unlearner.core.names import (
    SHORTEST_RUN_TOGETHER,
    SUFFIXES,
    PersonName,
    SplitText,
    without_umlauts,
)
from unlearner.core.progress import Progress
from unlearner.core.text import is_unspaced, keys
from unlearner.data.people.fields import Field, fields_of
from unlearner.data.people.index import RowIndex
from unlearner.data.people.linking import Linker, Steps
from unlearner.data.people.scanning import Person, identifiers_in
from unlearner.data.people.search import SearchResult, search, training_rows
from unlearner.data.records import Columns

Lookup = Callable[[str], Sequence[int]]
"""Returns the numbers of the ledger's requests that have a trace."""

_MOST_WORDS = 5
"""The most words in a name."""
_MOST_CHARACTERS = 20
"""The most characters in a name that is written without spaces."""
_MOST_WORDS_IN_FORMAT_1 = 4
"""The most words in a name that a ledger of format 1 stored."""
_ROWS_PER_TICK = 1000
"""How often progress is reported."""
_RUNS_PER_BATCH = 2**18
"""Most words of a file repeat, so this many distinct runs of words are collected for a look-up."""
_TRACES_CACHED = 2**18
"""Format 1 has several traces for each word of a file, so their look-ups are cached."""
_FIELDS_CACHED = 4096
"""How many recent fields are remembered, so that a repeated one is examined only once."""
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_SPEAKERS = frozenset(
    keys("""user human customer prompt question instruction input assistant gpt
    model system developer tool""")
)


def of_person(person: Person) -> Iterator[str]:
    """The traces of a person's names and identifiers."""
    for name in person.parsed_names:
        yield _name_trace(name.given, name.family)
        yield _spelling_trace(name)
        if len(name.given + name.family) >= SHORTEST_RUN_TOGETHER or is_unspaced(name.family):
            yield from (f"name {name.given}{name.family}", f"name {name.family}{name.given}")
    for value in person.identifiers:
        yield f"id {value.key}"
        yield from (f"part of id {key}" for key in value.shorter_keys)


def of_result(result: SearchResult) -> Iterator[str]:
    """The traces of a person and the person's rows, and of the rows that were rejected."""
    yield from of_person(result.person)
    yield from (_row_traces(result.index, row_id)[0] for row_id in result.rows)
    yield from (f"not {_row_traces(result.index, row_id)[0]}" for row_id in result.rejected)
    if result.has_namesake:
        yield from (f"namesake {_spelling_trace(name)}" for name in result.person.parsed_names)


def of_records(source: str | Path, columns: Columns, encoding: str | None) -> Iterator[str]:
    """The traces of the rows that `columns.where` selects."""
    index = RowIndex([source], columns, encoding)
    index.read(Progress())
    for row_id, records in enumerate(training_rows(index, range(index.size))):
        if any(record.selected for record in records):
            yield from _row_traces(index, row_id)


def match_requests(
    index: RowIndex, lookup: Lookup, has_format_1: bool, progress: Progress
) -> tuple[dict[int, int], list[SearchResult]]:
    """Find the rows of past requests.

    Digests cannot be searched for. So every possible name and identifier in the files is looked
    up, and each person who turns up is then searched for as `find` does it.

    Args:
        index: The training files, already read.
        lookup: Looks a trace up in the ledger.
        has_format_1: Whether the ledger has requests of format 1, whose traces differ.
        progress: Told how many rows have been compared.

    Returns:
        The request's number for each matching row's id, and the searches that were made.
    """
    matched: dict[int, int] = {}
    identifiers: dict[int, dict[str, Identifier]] = defaultdict(dict)
    names: dict[int, dict[PersonName, None]] = defaultdict(dict)
    runs, spellings = set[tuple[str, ...]](), set[tuple[str, ...]]()

    @lru_cache(_FIELDS_CACHED)
    def examine(one: Field) -> None:
        runs.update(_word_runs(one.text))
        for value in identifiers_in(one):
            traces = [f"id {key}" for key in (value.key, *value.shorter_keys)]
            for number in (n for t in [*traces, f"part of id {value.key}"] for n in lookup(t)):
                # Match only this exact form. A street without its town may be someone else's.
                identifiers[number][value.key] = value._replace(is_exact=True)

    look_up_cached = lru_cache(_TRACES_CACHED)(lookup)
    for row_id in range(index.size):
        fields = fields_of(*index.cells(row_id), {})
        # A name may be divided between two short cells.
        short = (one.text for one in fields if one.text.isalpha() and not one.speaker)
        for one in (*fields, Field(" ".join(short), "")):
            examine(one)
        if len(runs) > _RUNS_PER_BATCH or row_id == index.size - 1:
            spellings.update(run for run in runs for trace in _name_traces(run) if lookup(trace))
            runs.clear()
        numbers = [number for trace in _row_traces(index, row_id) for number in lookup(trace)]
        if has_format_1:
            numbers += [n for t in _format_1_traces(index, row_id) for n in look_up_cached(t)]
        if numbers:
            matched[row_id] = min(numbers)
        if not row_id % _ROWS_PER_TICK:
            progress.advance("Looking for past requesters", row_id, index.size)
    for name in (name for parts in sorted(spellings) for name in _possible_spellings(parts)):
        trace = _spelling_trace(name) if name.given else _name_trace("", name.family)
        for number in lookup(trace):
            names[number][name] = None

    requests = list(dict.fromkeys([*identifiers, *names]))
    people = [Person((), [*identifiers[n].values()], tuple(names[n])) for n in requests]

    def plan(linker: Linker) -> Steps:
        traces = [f"namesake {_spelling_trace(name)}" for name in linker.person.parsed_names]
        return linker.search(may_ask=False, needs_id=any(map(lookup, traces)))

    results = search(index, people, [plan] * len(people)) if people else []
    for number, result in zip(requests, results, strict=True):
        for row_id in result.rows:
            if number not in lookup(f"not {_row_traces(index, row_id)[0]}"):
                matched.setdefault(row_id, number)
    return dict(sorted(matched.items())), results


def _name_trace(one: str, other: str) -> str:
    return f"name {one} {other}" if "" < one < other else f"name {other} {one}".rstrip()


def _spelling_trace(name: PersonName) -> str:
    initial = name.middle[:1] if name.middle.isascii() else ""
    return f"spelling {name.given},{initial},{name.family},{name.suffix}"


def _row_traces(index: RowIndex, row_id: int) -> list[str]:
    """One trace of the whole row, and one of its trained columns. Column order is ignored."""
    cells = index.row(row_id).cells
    texts = {key: as_typed(" ".join(_texts(value))) for key, value in cells.items()}
    parts = {"row": texts.values(), "record": map(texts.__getitem__, index.trained_columns(cells))}
    joined = {kind: "\n".join(sorted(filter(None, own))) for kind, own in parts.items()}
    return [f"{kind}\n{text}" if text else "" for kind, text in joined.items()]


def _word_runs(text: str) -> list[tuple[str, ...]]:
    """Each word, and each run of words that may be a name. Digits after a word are dropped."""
    words = SplitText(text)
    plain = [without_umlauts(key).rstrip(string.digits) for key in words.keys]
    runs: list[tuple[str, ...]] = list(zip(plain))
    for second in range(1, len(plain)):
        if words.is_middle_name(second):
            longest = _MOST_CHARACTERS if is_unspaced(plain[second - 1]) else _MOST_WORDS
            lasts = words.continuing_name(second, longest - 1)
            runs += [tuple(plain[second - 1 : last + 1]) for last in lasts]
        elif words.is_joined(second):
            runs.append((plain[second - 1], plain[second]))
    return runs


def _name_traces(parts: tuple[str, ...]) -> list[str]:
    """The traces that these words may have as a name."""
    if "" in parts:
        return []
    if len(parts) == 1 or is_unspaced(parts[0]):
        return [f"name {''.join(parts)}"]
    if len(parts) == 2:
        return [_name_trace(*parts)]
    return [f"name {''.join(parts)}", *(_name_trace(*pair) for pair in _splits(parts))]


def _splits(parts: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each way to take a name's first part from the start, and its last part from the end."""
    for first_end in range(1, len(parts)):
        for last_start in range(first_end, len(parts)):
            yield "".join(parts[:first_end]), "".join(parts[last_start:])


def _possible_spellings(parts: Sequence[str]) -> Iterator[PersonName]:
    """Every name that these words could stand for. The ledger confirms the right one."""
    if len(parts) == 1 or is_unspaced(parts[0]):
        yield PersonName("", "".join(parts))
    for one, other in _splits(parts) if not is_unspaced(parts[0]) else ():
        for initial, suffix in product(["", *string.ascii_lowercase], ["", *SUFFIXES]):
            yield PersonName(one, other, initial, suffix)
            yield PersonName(other, one, initial, suffix)


def _texts(value: Any) -> Iterator[str]:
    """The texts in a value. Stored digests depend on this, so it must not change."""
    if isinstance(value, str):
        yield _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "\\u" in value else value
    elif isinstance(value, dict):
        speaker = next((k for k in ("role", "from") if str(value.get(k)).lower() in _SPEAKERS), "")
        for key, child in value.items():
            if key != speaker:
                yield from _texts(child)
    elif isinstance(value, list | tuple):
        yield from (text for child in value for text in _texts(child))
    elif isinstance(value, float):
        yield f"{value:.15g}"
    elif value is not None and not isinstance(value, bool | bytes):
        yield str(value)


def _format_1_traces(index: RowIndex, row_id: int) -> Iterator[str]:
    """Everything that a ledger of format 1 may have stored of this row."""
    text = "\n".join(_texts(index.row(row_id).cells))
    lines = text.split("\n") if index.section(row_id).table.is_document else []
    yield from (f"={letters(row)}" for row in [text, *lines])
    words = SplitText(text)
    long_forms = [STREET_ABBREVIATIONS.get(key, key) for key in words.keys]
    for at, key in enumerate(words.keys):
        yield without_umlauts(key)
        for last in words.continuing_name(at + 1, _MOST_WORDS_IN_FORMAT_1 - 1):
            yield " ".join(sorted({without_umlauts(key), without_umlauts(words.keys[last])}))
        # A street, or a code, was stored as its words joined. It starts or ends with a number.
        if not key.isalpha():
            after = long_forms[at : at + _MOST_WORDS]
            before = long_forms[max(at + 1 - _MOST_WORDS, 0) : at + 1]
            yield from (f"#{run}" for run in list(accumulate(after))[1:])
            yield from (f"#{''.join(before[start:])}" for start in range(len(before) - 1))
    for value in find_identifiers(text):
        digits = as_name(value.text).lstrip(string.ascii_lowercase)
        yield f"#{value.key if value.kind == 'email' else as_name(value.text)}"
        if digits.isdecimal() and len(digits) >= SERIAL_DIGITS:
            yield f"#{digits[-LOCAL_DIGITS:]}"
