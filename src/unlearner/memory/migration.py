"""Migrate an older store to the current format, in one transaction."""

import json

from unlearner.core.text import STOP_WORDS
from unlearner.memory import format_1, rows
from unlearner.memory.database import AMONG, FORMAT, SINCE_FORMAT_2, Database
from unlearner.memory.entries import Draft
from unlearner.memory.index import LONGEST_TERM, terms

_RENAMES = """
ALTER TABLE repeats RENAME TO repeats_1;
ALTER TABLE requests RENAME COLUMN process TO matched;
UPDATE requests SET matched = 1;
"""


def migrate(db: Database) -> None:
    if db.value("PRAGMA user_version") == FORMAT:
        return
    with db.transaction():
        if db.value("PRAGMA user_version") == 1:
            for statement in (_RENAMES + SINCE_FORMAT_2).split(";"):
                db.run(statement)
            _update_lookup_columns(db)
            _update_terms(db)
            _unlink_other_subjects(db)
            db.run("PRAGMA user_version = 2")


def _update_lookup_columns(db: Database) -> None:
    for serial in db.column("SELECT serial FROM memories"):
        row = db.run("SELECT * FROM memories WHERE serial = ?", serial).fetchone()
        data = row["data"] and json.loads(row["data"])
        memory = Draft(row["text"], row["subject"], source=row["source"], key=row["key"], data=data)
        for column, value in rows.lookup_columns(db, memory).items():
            if value != row[column]:
                db.run(f"UPDATE memories SET {column} = ? WHERE serial = ?", value, serial)


def _update_terms(db: Database) -> None:
    """Index non-ASCII texts again. The two formats normalise ASCII in the same way.

    A `search_text` was not stored, so its old terms are used in its place.
    """
    not_ascii = "length({0}) != length(CAST({0} AS BLOB))"
    serials = db.column(
        f"SELECT serial FROM memories WHERE {not_ascii.format('text')} "
        f"UNION SELECT serial FROM terms WHERE {not_ascii.format('term')}"
    )
    sql = f"SELECT serial, json_group_array(term) FROM terms WHERE serial {AMONG} GROUP BY serial"
    for serial, listed in db.run(sql, serials).fetchall():
        old = set(json.loads(listed))
        text = db.value("SELECT text FROM memories WHERE serial = ?", serial) or ""
        of_text = {key[:LONGEST_TERM] for key in format_1.keys(text) if key not in STOP_WORDS}
        new = set(terms(text if old == of_text else " ".join(old)))
        db.run(f"DELETE FROM terms WHERE serial = ? AND term {AMONG}", serial, list(old - new))
        db.run_each("INSERT INTO terms VALUES (?, ?)", ((term, serial) for term in new - old))


def _unlink_other_subjects(db: Database) -> None:
    """Format 1 linked a key's new value to its old one, even if they had different subjects."""
    links = db.run(
        "SELECT parent, child, old.subject, new.subject FROM lineage "
        "JOIN memories old ON old.serial = parent JOIN memories new ON new.serial = child "
        "WHERE old.key = new.key"
    ).fetchall()
    crossing = [(parent, child) for parent, child, old, new in links if not rows.inherits(new, old)]
    db.run_each("DELETE FROM lineage WHERE parent = ? AND child = ?", crossing)
