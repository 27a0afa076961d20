"""A hash chain of what was done, and the check of a store against it.

The log contains ids, counts and keyed digests, and never any text.
"""

import hashlib
import json
from typing import Any

from unlearner.memory.database import Database, now
from unlearner.memory.receipts import Receipt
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
    """The entries up to the first fault, and that fault."""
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
    back = (blocked.union(receipt.removed if receipt else ()) & present) | (states.keys() & done)
    counts["forgotten memories are back"] = len(back)
    if not faults:
        counts["memories were deleted without a request"] = len(added - blocked - present)
        counts["memories were added without an entry in the log"] = len(states.keys() - added)
        listed = set(db.column("SELECT id FROM forgotten"))
        counts["forgotten ids are no longer on record"] = len(blocked - listed)
    if receipt and receipt.status == "no_match":
        faults.append("The receipt is of a request that matched nothing.")
    if receipt:
        asked = next((e for e in entries if e.get("request") == receipt.id), None)
        is_known = db.value("SELECT 1 FROM log WHERE hash = ?", receipt.log_head)
        sql = "SELECT stage, weights FROM requests WHERE id = ?"
        stage, weights = db.run(sql, receipt.id).fetchone() or (None, None)
        claims_more = (receipt.status == "done" and stage != "done") or (
            receipt.weights not in (None, weights)
        )
        if claims_more or not is_known or not asked or set(asked["ids"]) != set(receipt.removed):
            faults.append("The receipt does not match the log. One of them was changed.")
    return faults + [f"{count:,} {fault}." for fault, count in counts.items() if count]


def _chained(previous: str, entry: str) -> str:
    return hashlib.sha256(f"{previous}{entry}".encode()).hexdigest()
