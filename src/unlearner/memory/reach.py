"""Which memories a request reaches."""

from dataclasses import dataclass

from unlearner.data.errors import InputError
from unlearner.memory import repeats, rows
from unlearner.memory.database import AMONG, Database
from unlearner.memory.entries import Selector, folded

REWRITABLE = "kind != 'episode' AND key IS NULL"
"""An episode records what happened, and a keyed value has a shape that only its writer knows."""


@dataclass(frozen=True)
class Reach:
    """Serials, ascending."""

    named: list[int]
    selected: list[int]
    """Those named, their copies, and other values of their keys."""
    derived: list[int]


def reach(db: Database, selector: Selector) -> Reach:
    named = sorted(_named(db, selector))
    selected = {*named, *_copies(db, named)}
    selected.update(
        db.column(
            f"SELECT serial FROM memories WHERE key IN "
            f"(SELECT key FROM memories WHERE serial {AMONG})",
            sorted(selected),
        )
    )
    everything = db.column(
        "WITH RECURSIVE reached(serial) AS (SELECT value FROM json_each(?) "
        "UNION SELECT child FROM lineage JOIN reached ON parent = serial) SELECT * FROM reached",
        sorted(selected),
    )
    return Reach(named, sorted(selected), sorted(set(everything) - selected))


def rewritten(db: Database, found: Reach) -> list[int]:
    """The derived memories that a summariser would write anew."""
    gone = {*found.selected, *found.derived}
    sql = f"SELECT serial FROM memories WHERE serial {AMONG} AND {REWRITABLE} ORDER BY serial"
    for serial in db.column(sql, found.derived):
        if any(p["text"] and p["serial"] not in gone for p in rows.sources(db, serial)):
            gone.remove(serial)
    return [serial for serial in found.derived if serial not in gone]


def _named(db: Database, selector: Selector) -> list[int]:
    labels = {
        "folded_subject": folded(selector.subject),
        "folded_source": folded(selector.source),
        "key": selector.key,
    }
    for column, label in labels.items():
        if label:
            return db.column(f"SELECT serial FROM memories WHERE {column} = ?", label)
    ids = list(selector.ids)
    known = db.column(
        f"SELECT id FROM memories WHERE id {AMONG} UNION SELECT id FROM forgotten WHERE id {AMONG}",
        *(ids, ids),
    )
    if unknown := set(ids) - set(known):
        raise InputError(f"There is no memory {min(unknown)!r}, so nothing was forgotten.")
    return db.column(
        "WITH RECURSIVE meant(id) AS (SELECT value FROM json_each(?) "
        "UNION SELECT successor FROM forgotten JOIN meant USING (id)) "
        "SELECT memories.serial FROM memories JOIN meant USING (id)",
        ids,
    )


def _copies(db: Database, serials: list[int]) -> set[int]:
    """The same words stored again, which would be refused if they came later."""
    subjects: dict[bytes, set[str | None]] = {}
    sql = f"SELECT wording, text, folded_subject FROM memories WHERE serial {AMONG} AND key IS NULL"
    for wording, text, subject in db.run(sql, serials):
        own = None if repeats.is_about_anyone(text, subject) else subject
        subjects.setdefault(wording, set()).add(own)
    sql = "SELECT serial, folded_subject FROM memories WHERE wording = ? AND +key IS NULL"
    return {
        serial
        for wording, own in subjects.items()
        for serial, subject in db.run(sql, wording)
        if None in own or subject in own or not subject
    }
