"""Read and write single memories, within the caller's transaction."""

import json
import sqlite3
from typing import Any

import numpy as np

from unlearner.data.errors import InputError
from unlearner.memory import repeats
from unlearner.memory.database import AMONG, Database, new_id, now
from unlearner.memory.embedding import STORED
from unlearner.memory.entries import Draft, Entry, Refused, folded
from unlearner.memory.index import terms

UNBLOCKED = "state IN ('live', 'replaced')"


def insert(db: Database, draft: Draft, vector: np.ndarray | None) -> tuple[int, str]:
    """Returns its serial and its id."""
    parents = [_parent(db, one) for one in draft.parents]
    if not draft.allow_repeat and repeats.is_repeat(db, draft.text, draft.subject):
        raise Refused("This repeats something that was forgotten, so it was not stored.")
    row = {
        "id": new_id(),
        "state": "live",
        "kind": draft.kind or ("summary" if parents else "episode"),
        "subject": draft.subject,
        "folded_subject": folded(draft.subject),
        "source": draft.source,
        "folded_source": folded(draft.source),
        "key": draft.key,
        "created": now(),
        "wording": repeats.wording(db, draft.text),
        "text": draft.text,
        "data": None if draft.data is None else json.dumps(draft.data),
        "vector": None if vector is None else vector.astype(STORED).tobytes(),
    }
    parents += _replace(db, draft.key) if draft.key else []
    sql = f"INSERT INTO memories ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    serial = db.run(sql, *row.values()).lastrowid or 0
    db.run_each("INSERT OR IGNORE INTO lineage VALUES (?, ?)", ((p, serial) for p in parents))
    db.run_each("INSERT INTO terms VALUES (?, ?)", ((t, serial) for t in terms(draft.searched)))
    return serial, str(row["id"])


def read(db: Database, condition: str, *values: Any) -> list[Entry]:
    rows = db.run(f"SELECT * FROM memories WHERE {condition} ORDER BY serial", *values)
    return [_entry(db, row) for row in rows.fetchall()]


def read_serials(db: Database, serials: list[int]) -> list[Entry]:
    return read(db, f"serial {AMONG} AND text != ''", serials)


def sources(db: Database, serial: int) -> list[sqlite3.Row]:
    return db.run(
        "SELECT serial, id, state, text FROM lineage JOIN memories ON serial = parent "
        "WHERE child = ? ORDER BY serial",
        serial,
    ).fetchall()


def _entry(db: Database, row: sqlite3.Row) -> Entry:
    return Entry(
        **{name: row[name] for name in ("id", "text", "kind", "subject", "source", "key")},
        data=row["data"] and json.loads(row["data"]),
        created=row["created"],
        derived_from=tuple(parent["id"] for parent in sources(db, row["serial"])),
    )


def _parent(db: Database, wanted: str) -> int:
    if serial := db.value(f"SELECT serial FROM memories WHERE id = ? AND {UNBLOCKED}", wanted):
        return serial
    if db.value("SELECT 1 FROM forgotten WHERE id = ?", wanted):
        raise Refused(f"This is derived from {wanted}, which was forgotten, so it was not stored.")
    raise InputError(f"There is no memory {wanted!r} to derive from.")


def _replace(db: Database, key: str) -> list[int]:
    """The old row stays, emptied, so that what was derived from it is still found."""
    old = db.run("SELECT serial, text FROM memories WHERE key = ? AND +state = 'live'", key)
    found = old.fetchall()
    for serial, text in found:
        db.run(f"DELETE FROM terms WHERE serial = ? AND term {AMONG}", serial, terms(text))
        db.run(
            "UPDATE memories SET state = 'replaced', text = '', data = NULL, vector = NULL, "
            "wording = NULL WHERE serial = ?",
            serial,
        )
    return [serial for serial, _ in found]
