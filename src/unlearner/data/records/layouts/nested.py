"""Lift the questions of SQuAD's articles and paragraphs into rows of their own."""

from dataclasses import replace

from unlearner.data.records.table import Table, column_key

_LEVELS = {"paragraphs": "paragraph", "qas": "question"}


def flattened(table: Table) -> Table:
    for key, noun in _LEVELS.items():
        if key in table.names and any(_lists_objects(row.get(key)) for _, row in table.rows):
            table = _lifted(table, key, noun)
    return table


def _lists_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _lifted(table: Table, key: str, noun: str) -> Table:
    flat = replace(table, names={k: name for k, name in table.names.items() if k != key}, rows=[])
    for source, cells in table.rows:
        if not _lists_objects(items := cells.get(key)):
            flat.rows += [(source, cells)] * (items != [])
            continue
        shared = {k: value for k, value in cells.items() if k != key}
        for number, item in enumerate(items or (), 1):
            flat.names |= {column_key(name): name for name in item}
            own = {column_key(name): value for name, value in item.items()}
            flat.rows.append((f"{source}, {noun} {number}", shared | own))
    return flat
