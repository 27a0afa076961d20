"""Read and write single memories, within the caller's transaction."""

import json
import sqlite3
from typing import Any

import numpy as np

from unlearner.core.errors import InputError
from unlearner.core.names import folded_name, same_label
from unlearner.memory import items, repeats
from unlearner.memory.database import AMONG, Database, new_id, now
from unlearner.memory.entries import Draft, Entry, MemoryKind, Refused, require_kind, require_labels
from unlearner.memory.index import VECTOR_DTYPE, terms

Condition = tuple[Any, ...]
"""An SQL condition, followed by the values of its parameters."""
UNBLOCKED = "state IN ('live', 'replaced')"
_PLAIN_COLUMNS = ("id", "text", "kind", "subject", "source", "key", "created")


def insert(db: Database, draft: Draft, vector: np.ndarray | None) -> tuple[int, str]:
    """Store a draft, and return its serial and its id."""
    parents = [_parent(db, one) for one in draft.parents]
    current = read(db, "key = ? AND +state = 'live'", draft.key) if draft.key else []
    if not draft.allow_repeat and repeats.is_repeat(db, draft, *current):
        raise Refused("This repeats something that was forgotten, so it was not stored.")
    row = {
        "id": new_id(),
        "state": "live",
        "kind": draft.kind or ("summary" if parents else "episode"),
        "subject": draft.subject,
        "source": draft.source,
        "key": draft.key,
        "created": now(),
        "text": draft.text,
        "data": None if draft.data is None else json.dumps(draft.data),
        "vector": None if vector is None else vector.astype(VECTOR_DTYPE).tobytes(),
        **lookup_columns(db, draft),
    }
    parents += _replace(db, draft.key, draft.subject) if draft.key else []
    sql = f"INSERT INTO memories ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    serial = db.run(sql, *row.values()).lastrowid or 0
    db.run_each("INSERT OR IGNORE INTO lineage VALUES (?, ?)", ((p, serial) for p in parents))
    db.run_each("INSERT INTO terms VALUES (?, ?)", ((t, serial) for t in terms(draft.searched)))
    return serial, str(row["id"])


def lookup_columns(db: Database, draft: Draft) -> dict[str, Any]:
    """The normalised columns by which a memory is looked up."""
    return {
        "folded_subject": folded_name(draft.subject),
        "folded_source": folded_name(draft.source),
        "folded_namespace": items.folded_path(items.namespace(draft.key)),
        "wording": repeats.wording(db, draft) if draft.text else None,
    }


def inherits(subject: str | None, earlier: str | None) -> bool:
    """Whether a key's new value continues one about `earlier`, and is not about someone else."""
    return not subject or same_label(subject, earlier)


def live_matching(
    subject: str | None, source: str | None, kind: MemoryKind | None, key_prefix: str | None
) -> Condition:
    """The live memories that pass every filter that is given."""
    require_labels(subject=subject, source=source, key=key_prefix)
    require_kind(kind)
    filters = []
    if subject:
        filters.append(about(subject))
    if source:
        filters.append(from_source(source))
    if key_prefix:
        filters.append(("key >= ? AND key < ?", key_prefix, f"{key_prefix}\U0010ffff"))
    # The plus stops SQLite from choosing the index of states over a more selective one.
    state = "state" if kind and not filters else "+state"
    if kind:
        filters.append(("kind = ?", kind))
    sql = " AND ".join([f"{state} = 'live'", *(condition for condition, *_ in filters)])
    return sql, *(value for _, *values in filters for value in values)


def about(subject: str) -> Condition:
    """The memories with this subject, or in this namespace at any depth."""
    path = items.folded_path(subject.split("."))
    return (
        "serial IN (SELECT serial FROM memories "
        "WHERE folded_subject = ? AND (subject = ? OR same_label(subject, ?)) "
        "UNION ALL SELECT serial FROM memories WHERE folded_namespace BETWEEN ? AND ? "
        "AND subject IS NOT ? AND is_under(key, ?))",
        *(folded_name(subject), subject, subject, path, f"{path}/", subject, subject),
    )


def from_source(source: str) -> Condition:
    condition = "folded_source = ? AND (source = ? OR same_label(source, ?))"
    return condition, folded_name(source), source, source


def serials(db: Database, condition: str, *values: Any) -> list[int]:
    return db.column(f"SELECT serial FROM memories WHERE {condition}", *values)


def read(db: Database, condition: str, *values: Any) -> list[Entry]:
    rows = db.run(f"SELECT * FROM memories WHERE {condition} ORDER BY serial", *values)
    return [
        Entry(
            **{name: row[name] for name in _PLAIN_COLUMNS},
            data=row["data"] and json.loads(row["data"]),
            derived_from=tuple(parent["id"] for parent in sources(db, row["serial"])),
        )
        for row in rows.fetchall()
    ]


def read_serials(db: Database, wanted: list[int]) -> list[Entry]:
    return read(db, f"serial {AMONG} AND text != ''", wanted)


def sources(db: Database, serial: int) -> list[sqlite3.Row]:
    return db.run(
        "SELECT serial, id, state, text FROM lineage JOIN memories ON serial = parent "
        "WHERE child = ? ORDER BY serial",
        serial,
    ).fetchall()


def _parent(db: Database, wanted: str) -> int:
    if serial := db.value(f"SELECT serial FROM memories WHERE id = ? AND {UNBLOCKED}", wanted):
        return serial
    if db.value("SELECT 1 FROM forgotten WHERE id = ?", wanted):
        raise Refused(f"This is derived from {wanted}, which was forgotten, so it was not stored.")
    raise InputError(f"There is no memory {wanted!r} to derive from.")


def _replace(db: Database, key: str, subject: str | None) -> list[int]:
    """Empty the key's old row, and return it as a parent if the new value continues it.

    The row itself is kept, so that memories derived from it can still be found.
    """
    sql = "SELECT serial, text, subject FROM memories WHERE key = ? AND +state = 'live'"
    old = db.run(sql, key).fetchall()
    for serial, text, _ in old:
        db.run(f"DELETE FROM terms WHERE serial = ? AND term {AMONG}", serial, terms(text))
        db.run(
            "UPDATE memories SET state = 'replaced', text = '', data = NULL, vector = NULL, "
            "wording = NULL WHERE serial = ?",
            serial,
        )
    return [serial for serial, _, earlier in old if inherits(subject, earlier)]
