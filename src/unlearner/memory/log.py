"""A hash chain of the store's operations, and a check of the store against it.

The log contains ids, counts and keyed digests, and never any text.
"""

import hashlib
import json
from typing import Any

from unlearner.memory.database import Database, now
from unlearner.memory.entries import Receipt
from unlearner.memory.rows import UNBLOCKED

_START = "0" * 64
_FAULTS = {
    "index terms belong to no memory": "terms WHERE serial NOT IN (SELECT serial FROM memories)",
    "links of lineage lead to no memory": "pragma_foreign_key_check",
    "memories are derived from a blocked one": (
        "lineage JOIN memories ON serial = child WHERE state = 'live' AND parent IN "
        f"(SELECT serial FROM memories WHERE NOT {UNBLOCKED})"
    ),
}


def append(db: Database, action: str, **details: Any) -> None:
    entry = json.dumps({"action": action, "time": now(), **details}, sort_keys=True)
    newest = _chained(head(db), entry)
    db.run("INSERT INTO log (entry, hash) VALUES (?, ?)", entry, newest)
    db.set("log head", newest)


def head(db: Database) -> str:
    return db.setting("log head") or _START


def _replay(db: Database) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries before the first break in the chain, and a description of that break."""
    entries: list[dict[str, Any]] = []
    previous = _START
    for position, entry, stored in db.run("SELECT * FROM log ORDER BY position").fetchall():
        if (previous := _chained(previous, str(entry))) != stored:
            return entries, [f"The log was edited at entry {position}."]
        entries.append(json.loads(entry))
    return entries, [] if previous == head(db) else ["The log's newest entries are missing."]


def problems(db: Database, receipt: Receipt | None) -> list[str]:
    """One sentence for each way in which the store, its log and the receipt disagree."""
    if (health := db.value("PRAGMA integrity_check(1)")) != "ok":
        return [f"The file is damaged: {health}"]
    entries, faults = _replay(db)
    counts = {fault: db.value(f"SELECT count(*) FROM {sql}") for fault, sql in _FAULTS.items()}
    states = dict(map(tuple, db.run("SELECT id, state FROM memories")))
    present = {one for one, state in states.items() if state in ("live", "replaced")}
    added, blocked = (
        {one for entry in entries if entry["action"] == action for one in entry["ids"]}
        for action in ("add", "block")
    )
    done = db.column(
        "SELECT forgotten.id FROM forgotten JOIN requests ON request = requests.id "
        "WHERE stage = 'done'"
    )
    revived = (blocked.union(receipt.removed if receipt else ()) & present) | (states.keys() & done)
    counts["forgotten memories are back"] = len(revived)
    if not faults:
        counts["memories were deleted without a request"] = len(added - blocked - present)
        counts["memories were added without an entry in the log"] = len(states.keys() - added)
        listed = set(db.column("SELECT id FROM forgotten"))
        counts["forgotten ids are no longer on record"] = len(blocked - listed)
    if receipt and receipt.status == "no_match":
        faults.append("The receipt is of a request that matched nothing.")
    if receipt and not _agrees(db, entries, receipt):
        faults.append("The receipt does not match the log. One of them was changed.")
    return faults + [f"{count:,} {fault}." for fault, count in counts.items() if count]


def _agrees(db: Database, entries: list[dict[str, Any]], receipt: Receipt) -> bool:
    """Whether the log and the store confirm everything that the receipt claims."""
    logged = next((entry for entry in entries if entry.get("request") == receipt.id), None)
    if not logged or not db.value("SELECT 1 FROM log WHERE hash = ?", receipt.log_head):
        return False
    sql = "SELECT stage, weights FROM requests WHERE id = ?"
    stage, weights = db.run(sql, receipt.id).fetchone() or (None, None)
    if receipt.status == "done" and stage != "done":
        return False
    return receipt.weights in (None, weights) and set(logged["ids"]) == set(receipt.removed)


def _chained(previous: str, entry: str) -> str:
    return hashlib.sha256(f"{previous}{entry}".encode()).hexdigest()
