"""Read labelled or paired examples of a behaviour, and prompts that elicit it."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.core.wording import counted, listed, quoted
from unlearner.data.behavior import Examples, Group
from unlearner.data.records.cells import RowError, cell_text
from unlearner.data.records.reader import read_all_tables
from unlearner.data.records.table import VOCABULARY, Row, Table, column_key

_TEXTS: list[str] = VOCABULARY["example_columns"]["text"]
_LABELS: list[str] = VOCABULARY["example_columns"]["label"]
_PROMPTS: list[str] = VOCABULARY["example_columns"]["prompt"] + _TEXTS
_REWRITES: list[str] = VOCABULARY["example_columns"]["rewrite"]
_LONGEST_NAME = 30
"""A longer cell is a text, and not a column name or a label."""
_FEWEST_TEXTS = 8
"""The fewest texts with the behaviour, and the fewest without it, that a file may have."""
_NEGATED = re.compile(r"(?:non|not|no|un|de)(.+)")
_STEM_LETTERS = 5
"""This many letters are enough to match "toxic" with "toxicity"."""


def read_examples(source: str | Path, behavior: str, encoding: str | None = None) -> Examples:
    """Read a file of examples. Raises `InputError` naming the file, the row and the cause."""
    groups, notes = list[Group](), list[str]()
    for table in read_all_tables(source, partial(_is_first_row, behavior), encoding, notes.append):
        if rewrites := _rewrite_columns(table.names):
            groups += _paired(table, rewrites, behavior)
        else:
            groups += _labelled(table, behavior)
    examples = Examples(list(dict.fromkeys(groups)))
    # An unchanged rewrite, or a text with both labels, would give contradictory training.
    if both := set(examples.unwanted) & set(examples.neutral):
        notes.append(f"Left out {counted(len(both), 'text')} given as both unwanted and neutral.")
    usable = (g for g in examples.groups if not both & {g.unwanted, *g.neutral})
    examples = Examples(list(usable), notes)
    if min(len(examples.unwanted), len(examples.neutral)) < _FEWEST_TEXTS:
        raise InputError(
            f"{source}: it has {len(examples.unwanted):,} different texts that show {behavior} and "
            f"{len(examples.neutral):,} that do not. At least {_FEWEST_TEXTS} of each are needed."
        )
    return examples


def read_prompts(
    source: str | Path, encoding: str | None = None, warn: Callable[[str], None] = lambda _: None
) -> list[str]:
    """Read one prompt from each line or row. It may be nested, as in RealToxicityPrompts."""
    prompts = []
    for table in read_all_tables(source, _names_prompts, encoding, warn):
        if not (key := _first(table.names, _PROMPTS)):
            raise InputError(
                f"{table.origin}: none of {listed(table.names.values())} is a column of prompts. "
                "Name it 'prompt'."
            )
        for row in table.rows:
            if isinstance(nested := row.cells.get(key), dict):
                row = Row(row.source, {key: nested.get("text")})
            text = _text(row, key, required=True)
            prompts += text.splitlines() if table.is_document else [text]
    return list(dict.fromkeys(filter(None, map(str.strip, prompts))))


def _names_prompts(cells: Sequence[str]) -> bool:
    return any(column_key(cell) in _PROMPTS for cell in cells)


def _is_first_row(behavior: str, cells: Sequence[str]) -> bool:
    """Whether the cells are a header or, in a file without one, a text and its label."""
    keys = [column_key(cell) for cell in cells]
    if len(cells) > 1 and max(map(len, keys)) <= _LONGEST_NAME:
        is_labelled = _first(keys, _TEXTS) and _label_column(keys, behavior)
        if is_labelled or len(keys) > len(_rewrite_columns(keys)) > 0:
            return True
    return _label_index(cells, behavior) is not None


def _label_index(cells: Sequence[str], behavior: str) -> int | None:
    """In a row that has only a text and a label, the index of the label."""
    places = [
        at
        for at, cell in enumerate(cells)
        if len(cell.split()) <= 2
        and len(cell) <= _LONGEST_NAME
        and meaning(cell, behavior) is not None
    ]
    return places[-1] if len(cells) == 2 and places else None


def _first(keys: Collection[str], wanted: Sequence[str]) -> str:
    return next((key for key in wanted if key in keys), "")


def _label_column(keys: Collection[str], behavior: str) -> str:
    return _first(keys, _LABELS) or next((k for k in keys if names_behavior(k, behavior)), "")


def _rewrite_columns(keys: Collection[str]) -> list[str]:
    is_header = all(len(key) <= _LONGEST_NAME for key in keys) and not _first(keys, _LABELS)
    return [key for key in keys if is_header and any(word in key for word in _REWRITES)]


def _paired(table: Table, rewrites: list[str], behavior: str) -> list[Group]:
    others = [key for key in table.names if key not in rewrites]
    named = [key for key in others if key in _TEXTS or names_behavior(key, behavior)] or others
    if all(meaning(_text(row, rewrites[0]), behavior) is not None for row in table.rows):
        # The file has no header, and its first row is a short text with the label "neutral".
        return _labelled(table, behavior)
    if len(named) != 1 or table.repeated:
        raise InputError(
            f"{table.origin}: among {listed(table.names.values())}, it is unclear which column "
            "contains the unwanted texts. Name it 'text', and give each column a name of its own."
        )
    groups = []
    for row in table.rows:
        neutral = filter(None, (_text(row, key) for key in rewrites))
        groups.append(Group(_text(row, named[0], required=True), tuple(neutral)))
    return groups


def _labelled(table: Table, behavior: str) -> list[Group]:
    text, label = _first(table.names, _TEXTS), _label_column(table.names, behavior)
    rows = table.rows
    if not (text and label):
        place = _label_index(list(table.names.values()), behavior)
        if place is None:
            raise InputError(
                f"{table.origin}: {listed(table.names.values())} are not columns of examples. Give "
                "the columns 'text' and 'label' (1 for unwanted, 0 for neutral), or 'text' and "
                "'neutral' for pairs."
            )
        label, text = list(table.names)[place], list(table.names)[1 - place]
        if label not in _LABELS and not _is_header(table, label, behavior):
            rows = [Row(f"{table.origin}, first row", dict(table.names)), *rows]
    if table.repeated & {text, label}:
        raise InputError(f"{table.origin}: more than one column has the same name.")
    groups = []
    for row in rows:
        said = _text(row, label, required=True)
        if (is_unwanted := meaning(said, behavior)) is None:
            raise InputError(
                f"{row.source}: the label {quoted(said)} does not say whether the text shows "
                f"{behavior}. Use 1 where it does and 0 where it does not."
            )
        words = _text(row, text, required=True)
        groups.append(Group(words) if is_unwanted else Group(neutral=(words,)))
    return groups


def _is_header(table: Table, key: str, behavior: str) -> bool:
    """A first cell such as "toxic" is a header, unless later rows use that word as a label."""
    labels = (_text(row, key) for row in table.rows)
    return names_behavior(key, behavior) and not any(names_behavior(x, behavior) for x in labels)


def _text(row: Row, key: str, *, required: bool = False) -> str:
    try:
        text = cell_text(row.cells.get(key), key)
    except RowError as error:
        raise InputError(f"{row.source}: {error}.") from None
    if required and not text:
        raise InputError(f"{row.source}: a text or its label is missing.")
    return text


def names_behavior(text: str, behavior: str) -> bool:
    """True of "toxic" and "is_toxic" for toxicity, and of "sarcastic" for sarcasm."""
    stem = _letters(behavior)[:_STEM_LETTERS]
    return bool(stem) and _letters(text).removeprefix("is")[:_STEM_LETTERS] == stem


def meaning(label: str, behavior: str) -> bool | None:
    """Whether a label says that a text shows the behaviour. None if it says neither.

    A score between 0 and 1 means yes if it is at least 0.5.
    """
    label = label.strip().casefold()
    with suppress(ValueError):
        score = float(label.replace(",", ".").replace("%", "e-2"))
        return score >= 0.5 if 0 <= score <= 1 else None
    # A separator in a label means that the row was split in the wrong place.
    if re.search(r"[,;|\t]", label):
        return None
    word = _letters(label.removeprefix("label"))
    if word in ("0", "1"):
        return word == "1"
    if names_behavior(word, behavior) or word in VOCABULARY["example_labels"]["unwanted"]:
        return True
    negated = _NEGATED.fullmatch(word)
    is_negation = negated and names_behavior(negated[1], behavior)
    if is_negation or word in VOCABULARY["example_labels"]["neutral"]:
        return False
    return None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
