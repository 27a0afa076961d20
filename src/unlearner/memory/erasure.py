"""A request's stages: block, write anew, remove, clear the files. Each survives a kill."""

import logging
import os
from collections.abc import Callable

import psutil

from unlearner.memory import log, repeats, rows
from unlearner.memory.database import AMONG, Database, new_id, now
from unlearner.memory.embedding import Embedding
from unlearner.memory.entries import Draft, Entry, Selector, folded
from unlearner.memory.index import Index
from unlearner.memory.reach import REWRITABLE, reach
from unlearner.memory.receipts import Receipt

Summarise = Callable[[list[str]], str]
"""From the texts of a memory's remaining sources, its new text."""
_OWN = "id IN (SELECT id FROM forgotten WHERE request = ?)"
_OPEN = ("blocked", "removed", "vacuumed")
_IS_KNOWN = "SELECT 1 FROM memories WHERE wording = ? UNION SELECT 1 FROM repeats WHERE digest = ?"
_REASONS = {
    "blocked": "Its removal has not finished.",
    "held": "The text is held until the model has forgotten it too. Repeat that command.",
    "removed": "The files have not been cleared yet.",
    "vacuumed": "A reader keeps the old pages in the files. Verify again once it has finished.",
}


class Erasure:
    def __init__(
        self,
        db: Database,
        embed: Embedding,
        index: Index,
        summarise: Summarise | None,
        patience: float,
    ) -> None:
        self._db, self._embed, self._index = db, embed, index
        self._summarise, self._patience = summarise, patience

    def block(self, selector: Selector, *, hold: bool = False) -> str:
        """With `hold`, the selected texts stay in the file until `release`."""
        db, request = self._db, new_id()
        with db.transaction():
            found = reach(db, selector)
            mark = f"UPDATE memories SET state = {{}} WHERE serial {AMONG}"
            db.run(mark.format("'held'" if hold else "'going'"), found.selected)
            stale = f"CASE WHEN {REWRITABLE} THEN 'stale' ELSE 'going' END"
            db.run(f"{mark.format(stale)} AND {rows.UNBLOCKED}", found.derived)
            for entry in rows.read_serials(db, found.named):
                repeats.note(db, entry.text, entry.subject, by_sentence=True)
            ids = db.column(
                f"SELECT id FROM memories WHERE serial {AMONG}", found.selected + found.derived
            )
            asked = self._digest(selector)
            # What an unfinished request has removed may be just what this one is about.
            is_clean = not db.value("SELECT 1 FROM requests WHERE stage IN (?, ?, ?)", *_OPEN)
            stage = "done" if is_clean and not ids else "blocked"
            db.run(
                "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
                *(request, now(), asked, os.getpid(), stage),
            )
            db.run(
                f"INSERT INTO forgotten SELECT ?, id, serial, NULL FROM memories WHERE id {AMONG}",
                *(request, ids),
            )
            log.append(db, "block", request=request, selector=asked.hex(), ids=ids)
        with db.transaction(writes=False):
            self._index.wipe_forgotten()
        return request

    def complete(self, request: str) -> Receipt:
        self.remove(request)
        self.clear_files(self._patience)
        return self.receipt(request)

    def remove(self, request: str) -> None:
        db = self._db
        with db.transaction(writes=False):
            stale = db.column(
                f"SELECT serial FROM memories WHERE {_OWN} AND +state = 'stale' ORDER BY serial",
                request,
            )
        # A memory's sources come before it, so each sees which of them were written anew.
        for serial in stale if self._summarise else ():
            self._write_anew(serial)
        with db.transaction():
            sql = f"SELECT serial, text, subject, wording FROM memories WHERE {_OWN}"
            going = db.run(f"{sql} AND +state != 'held'", request).fetchall()
            if serials := [row["serial"] for row in going]:
                db.run(f"DELETE FROM terms WHERE serial {AMONG}", serials)
                db.run(f"DELETE FROM memories WHERE serial {AMONG}", serials)
                log.append(db, "remove", request=request, count=len(serials))
            for _, text, subject, wording in going:
                # Words that a remaining memory also has must stay writable.
                if text and not db.value(_IS_KNOWN, wording, wording):
                    repeats.note(db, text, subject, by_sentence=False)
            db.run(
                "UPDATE requests SET stage = 'removed' WHERE stage = 'blocked' AND NOT EXISTS "
                "(SELECT 1 FROM forgotten JOIN memories USING (id) WHERE request = requests.id)"
            )

    def clear_files(self, patience: float) -> None:
        db = self._db
        if removed := self._at("removed"):
            db.vacuum()
            self._advance(removed, "removed", "vacuumed")
        if (vacuumed := self._at("vacuumed")) and db.empty_journal(patience):
            self._advance(vacuumed, "vacuumed", "done")

    def finish(self, *, only_abandoned: bool = False) -> None:
        with self._db.transaction(writes=False):
            unfinished = self._db.run("SELECT * FROM requests WHERE stage IN (?, ?, ?)", *_OPEN)
            found = unfinished.fetchall()
        # A process that is still at work may have a summariser that this one lacks.
        mine = [r for r in found if not (only_abandoned and psutil.pid_exists(r["process"]))]
        for request in mine:
            if request["stage"] == "blocked":
                self.remove(request["id"])
        if mine:
            self.clear_files(0 if only_abandoned else self._patience)

    def held(self, request: str) -> tuple[list[Entry], str]:
        """The texts, and when the first of them was blocked."""
        with self._db.transaction(writes=False):
            entries = rows.read(self._db, f"{_OWN} AND state = 'held' AND text != ''", request)
            since = self._db.value(
                "SELECT min(created) FROM requests JOIN forgotten ON request = requests.id "
                f"WHERE forgotten.id {AMONG}",
                [entry.id for entry in entries],
            )
        return entries, since

    def release(self, request: str, verdict: str, model_digest: str) -> None:
        db = self._db
        with db.transaction():
            db.run(f"UPDATE memories SET state = 'going' WHERE {_OWN} AND state = 'held'", request)
            sql = "UPDATE requests SET weights = ? WHERE id = ? AND weights IS NULL"
            if db.run(sql, verdict, request).rowcount:
                log.append(db, "weights", request=request, verdict=verdict, model=model_digest)

    def was_asked(self, selector: Selector, request: str) -> bool:
        with self._db.transaction(writes=False):
            asked = self._db.value("SELECT selector FROM requests WHERE id = ?", request)
        return asked == self._digest(selector)

    def receipt(self, request: str) -> Receipt:
        db = self._db
        with db.transaction(writes=False):
            found = db.run("SELECT * FROM requests WHERE id = ?", request).fetchall()[0]
            gone = db.run("SELECT id, successor FROM forgotten WHERE request = ?", request)
            successors = dict(map(tuple, gone))
            is_held = db.value(f"SELECT 1 FROM memories WHERE {_OWN} AND state = 'held'", request)
            return Receipt(
                id=request,
                created=found["created"],
                status="done" if found["stage"] == "done" else "pending",
                reason=_REASONS.get("held" if is_held else found["stage"], ""),
                removed=list(successors),
                regenerated={old: new for old, new in successors.items() if new},
                weights=found["weights"],
                log_head=log.head(db),
            )

    def _write_anew(self, serial: int) -> None:
        db, is_stale = self._db, "serial = ? AND state = 'stale'"
        with db.transaction(writes=False):
            found = rows.read(db, is_stale, serial)
            left = [parent for parent in rows.sources(db, serial) if parent["state"] == "live"]
        if not found or not left or not self._summarise:
            return
        old = found[0]
        try:
            text = self._summarise([parent["text"] for parent in left])
            draft = Draft(text, old.subject, [p["id"] for p in left], old.source, old.kind)
            draft.check()
            [vector] = self._embed([text])
            with db.transaction():
                if not db.run(
                    f"UPDATE memories SET state = 'going' WHERE {is_stale}", serial
                ).rowcount:
                    return
                self._embed.record(len(vector))
                heir, successor = rows.insert(db, draft, vector)
                db.run("UPDATE lineage SET parent = ? WHERE parent = ?", heir, serial)
                db.run("UPDATE forgotten SET successor = ? WHERE id = ?", successor, old.id)
                log.append(db, "add", ids=[successor], replaces=old.id)
        # Whatever the caller's summariser raises, the old text must still go.
        except Exception as error:
            logging.getLogger("unlearner").warning(
                "%s could not be written anew (%s), so it is deleted.", old.id, type(error).__name__
            )

    def _digest(self, selector: Selector) -> bytes:
        parts = [sorted(selector.ids), folded(selector.subject), folded(selector.source)]
        return self._db.hasher(repr([*parts, selector.key])).digest()

    def _at(self, stage: str) -> list[str]:
        with self._db.transaction(writes=False):
            return self._db.column("SELECT id FROM requests WHERE stage = ?", stage)

    def _advance(self, requests: list[str], old: str, new: str) -> None:
        with self._db.transaction():
            sql = f"UPDATE requests SET stage = ? WHERE stage = ? AND id {AMONG}"
            if self._db.run(sql, new, old, requests).rowcount and new == "done":
                log.append(self._db, "clear", requests=requests)
