"""Recheck a store against its own log."""

from unlearner.memory import log
from unlearner.memory.database import Database
from unlearner.memory.receipts import Receipt
from unlearner.memory.rows import UNBLOCKED

_FAULTS = {
    "index terms belong to no memory": "terms WHERE serial NOT IN (SELECT serial FROM memories)",
    "links of lineage lead to no memory": "pragma_foreign_key_check",
    "memories are derived from a blocked one": (
        "lineage JOIN memories ON serial = child WHERE state = 'live' AND parent IN "
        f"(SELECT serial FROM memories WHERE NOT {UNBLOCKED})"
    ),
}


def problems(db: Database, receipt: Receipt | None) -> list[str]:
    if (health := db.value("PRAGMA integrity_check(1)")) != "ok":
        return [f"The file is damaged: {health}"]
    entries, faults = log.replay(db)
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
        counts["memories were added behind the log's back"] = len(states.keys() - added)
        listed = set(db.column("SELECT id FROM forgotten"))
        counts["forgotten ids are no longer on record"] = len(blocked - listed)
    if receipt and receipt.status == "no_match":
        faults.append("The receipt is of a request that matched nothing.")
    if receipt:
        asked = next((e for e in entries if e.get("request") == receipt.id), None)
        is_known = db.value("SELECT 1 FROM log WHERE hash = ?", receipt.log_head)
        if not is_known or not asked or set(asked["ids"]) != set(receipt.removed):
            faults.append("The log does not bear the receipt out. One of them was changed.")
    return faults + [f"{count:,} {fault}." for fault, count in counts.items() if count]
