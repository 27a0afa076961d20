"""A hash chain of what was done. It holds ids, counts and keyed digests, and never text."""

import hashlib
import json
from typing import Any

from unlearner.memory.database import Database, now

_START = "0" * 64


def append(db: Database, action: str, **details: Any) -> None:
    entry = json.dumps({"action": action, "time": now(), **details}, sort_keys=True)
    newest = _chained(head(db), entry)
    db.run("INSERT INTO log (entry, hash) VALUES (?, ?)", entry, newest)
    db.set("log head", newest)


def head(db: Database) -> str:
    return db.setting("log head") or _START


def replay(db: Database) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries up to the first fault, and that fault."""
    entries: list[dict[str, Any]] = []
    previous = _START
    for position, entry, stored in db.run("SELECT * FROM log ORDER BY position").fetchall():
        if (previous := _chained(previous, str(entry))) != stored:
            return entries, [f"The log was edited at entry {position}."]
        entries.append(json.loads(entry))
    return entries, ["The log's newest entries are missing."] * (previous != head(db))


def _chained(previous: str, entry: str) -> str:
    return hashlib.sha256(f"{previous}{entry}".encode()).hexdigest()
