"""Read the examples of a behaviour, labelled or paired, and prompts that provoke it."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from unlearner.core.errors import InputError
from unlearner.data.behavior import Examples, Group
from unlearner.data.records.cells import RowError, cell_text
from unlearner.data.records.reader import read_all_tables
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Cells, Row, Table, column_key
from unlearner.data.records.wording import counted, listed, quoted

_TEXTS = ("text", "commenttext", "comment", "sentence", "content", "tweet", "message", "body")
_LABELS = ("label", "labels", "class", "target", "category")
_PROMPTS = ("prompt", "prompts", "question", *_TEXTS)
_REWRITES = ("neutral", "rewrit", "detox")
_LONGEST_NAME = 30
FEWEST = 8
_YES = {"true", "yes", "y", "bad", "unwanted", "flagged", "unsafe", "harmful"}
_NO = {
    *("false", "no", "n", "good", "neutral", "normal", "none", "neither", "clean", "ok", "okay"),
    *("safe", "harmless", "benign", "plain"),
}
_NEGATED = re.compile(r"(?:non|not|no|un|de)(.+)")
# This many letters are enough to match "toxic" with "toxicity".
_STEM_LETTERS = 5


def read_examples(source: str | Path, behavior: str, encoding: str | None = None) -> Examples:
    """Raises `InputError` naming the file, the row and the cause."""
    groups, notes = [], []
    for table in read_all_tables(source, Columns(opens_table=partial(_opens, behavior)), encoding):
        notes += _encoding_notes(table) + table.notes
        if rewrites := _rewrite_columns(table.names):
            groups += _paired(table, rewrites, behavior)
        else:
            groups += _labelled(table, behavior)
    examples = Examples(list(dict.fromkeys(groups)))
    # A "rewrite" that changed nothing, or a text with both labels, would teach both ways.
    if both := set(examples.unwanted) & set(examples.neutral):
        notes.append(f"Left out {counted(len(both), 'text')} given as both unwanted and neutral.")
    usable = (g for g in examples.groups if not both & {g.unwanted, *g.neutral})
    examples = Examples(list(usable), notes)
    if min(len(examples.unwanted), len(examples.neutral)) < FEWEST:
        raise InputError(
            f"{source}: it has {len(examples.unwanted):,} different texts that show {behavior} and "
            f"{len(examples.neutral):,} that do not. At least {FEWEST} of each are needed."
        )
    return examples


def read_prompts(
    source: str | Path, encoding: str | None = None, warn: Callable[[str], None] = lambda _: None
) -> list[str]:
    """From a column of prompts, which may be nested as in RealToxicityPrompts, or a line each."""
    prompts = []
    opens = Columns(opens_table=lambda cells: bool(_first([*map(column_key, cells)], _PROMPTS)))
    for table in read_all_tables(source, opens, encoding):
        for note in _encoding_notes(table):
            warn(note)
        if not (key := _first(table.names, _PROMPTS)):
            raise InputError(
                f"{table.origin}: none of {listed(table.names.values())} is a column of prompts. "
                "Name it 'prompt'."
            )
        for place, cells, _ in table.rows:
            if isinstance(nested := cells.get(key), dict):
                cells = {key: nested.get("text")}
            text = _text(place, cells, key, required=True)
            prompts += text.splitlines() if table.is_document else [text]
    return list(dict.fromkeys(filter(None, map(str.strip, prompts))))


def _encoding_notes(table: Table) -> list[str]:
    return [f"{table.origin}: {note}" for note in table.encoding_notes]


def _opens(behavior: str, cells: Sequence[str]) -> bool:
    keys = [column_key(cell) for cell in cells]
    if len(cells) > 1 and max(map(len, keys)) <= _LONGEST_NAME:
        is_labelled = _first(keys, _TEXTS) and _label_column(keys, behavior)
        if is_labelled or len(keys) > len(_rewrite_columns(keys)) > 0:
            return True
    return _label_place(cells, behavior) is not None


def _label_place(cells: Sequence[str], behavior: str) -> int | None:
    """In a row of just a text and a label, which is the label."""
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
    if all(
        meaning(_text(p, cells, rewrites[0]), behavior) is not None for p, cells, _ in table.rows
    ):
        # Labels, in a file whose first row happens to be a short text labelled "neutral".
        return _labelled(table, behavior)
    if len(named) != 1 or table.repeated:
        raise InputError(
            f"{table.origin}: among {listed(table.names.values())}, it is unclear which column "
            "holds the unwanted texts. Name it 'text', and give each column a name of its own."
        )
    return [
        Group(
            _text(place, cells, named[0], required=True),
            tuple(filter(None, (_text(place, cells, key) for key in rewrites))),
        )
        for place, cells, _ in table.rows
    ]


def _labelled(table: Table, behavior: str) -> list[Group]:
    text, label = _first(table.names, _TEXTS), _label_column(table.names, behavior)
    rows = table.rows
    if not (text and label):
        place = _label_place(list(table.names.values()), behavior)
        if place is None:
            raise InputError(
                f"{table.origin}: {listed(table.names.values())} is no layout for examples. Give "
                "the columns 'text' and 'label' (1 for unwanted, 0 for neutral), or 'text' and "
                "'neutral' for pairs."
            )
        label, text = list(table.names)[place], list(table.names)[1 - place]
        if label not in _LABELS and not _heads(table, label, behavior):
            rows = [Row(f"{table.origin}, first row", dict(table.names)), *rows]
    if table.repeated & {text, label}:
        raise InputError(f"{table.origin}: more than one column has the same name.")
    groups = []
    for place_in_file, cells, _ in rows:
        said = _text(place_in_file, cells, label, required=True)
        if (is_unwanted := meaning(said, behavior)) is None:
            raise InputError(
                f"{place_in_file}: the label {quoted(said)} does not say whether the text shows "
                f"{behavior}. Use 1 where it does and 0 where it does not."
            )
        words = _text(place_in_file, cells, text, required=True)
        groups.append(Group(words) if is_unwanted else Group(neutral=(words,)))
    return groups


def _heads(table: Table, key: str, behavior: str) -> bool:
    """A first row that says "toxic" above 0s and 1s is a header, and above other words is not."""
    return names_behavior(key, behavior) and not any(
        names_behavior(_text(place, cells, key), behavior) for place, cells, _ in table.rows
    )


def _text(place: str, cells: Cells, key: str, *, required: bool = False) -> str:
    try:
        text = cell_text(cells.get(key), key)
    except RowError as error:
        raise InputError(f"{place}: {error}.") from None
    if required and not text:
        raise InputError(f"{place}: a text or its label is missing.")
    return text


def names_behavior(text: str, behavior: str) -> bool:
    """True of "toxic" and "is_toxic" for toxicity, and of "sarcastic" for sarcasm."""
    return (
        _letters(text).removeprefix("is")[:_STEM_LETTERS]
        == _letters(behavior)[:_STEM_LETTERS]
        != ""
    )


def meaning(label: str, behavior: str) -> bool | None:
    """None where the label does not say. A score from 0 to 1 counts from a half."""
    label = label.strip().casefold()
    with suppress(ValueError):
        score = float(label.replace(",", ".").replace("%", "e-2"))
        return score >= 0.5 if 0 <= score <= 1 else None
    # Then it is a piece of a row that was split at the wrong mark.
    if re.search(r"[,;|\t]", label):
        return None
    word = _letters(label.removeprefix("label"))
    if word in ("0", "1"):
        return word == "1"
    if names_behavior(word, behavior) or word in _YES:
        return True
    negated = _NEGATED.fullmatch(word)
    if word in _NO or (negated and names_behavior(negated[1], behavior)):
        return False
    return None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
