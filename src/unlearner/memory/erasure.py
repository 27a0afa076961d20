"""A request's stages: block, rewrite, remove, clear the files. Each survives a kill."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from random import Random

from unlearner.core.errors import RunError
from unlearner.core.names import case_sensitive_words, folded_name
from unlearner.memory import format_1, log, repeats, request_locks, rows
from unlearner.memory.affected import REWRITABLE, find_affected
from unlearner.memory.database import AMONG, Database, new_id, now
from unlearner.memory.entries import Draft, Entry, Mentions, Refused, Selector
from unlearner.memory.index import Embedding, Index
from unlearner.memory.receipts import NO_MATCH, Receipt

Summarise = Callable[[list[str]], str]
"""From the texts of a memory's remaining sources, its new text."""
_OWN = "id IN (SELECT id FROM forgotten WHERE request = ?)"
_OPEN = ("blocked", "removed", "vacuumed")
_IS_KEPT = "SELECT 1 FROM memories WHERE wording = ? AND +folded_subject IS ?"
_TO_REVIEW = "mentions to review"
"""With a selector's digest, the name of the setting that lists their ids."""
_INCOMPLETE = (
    "Other memories still name the subject: {}. Read them, and then repeat the request with "
    "mentions set to remove or to keep, or forget some of them by id."
)
_REASONS = {
    "blocked": "Its removal has not finished.",
    "held": (
        "The texts are held until a model has forgotten them too. Try that again, or forget them "
        "without a model to release them."
    ),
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
        self._failure = ""

    def carry_out(self, selector: Selector, mentions: Mentions = "review") -> Receipt:
        with request_locks.new_request(self._db.path) as request:
            return self.complete(self.block(selector, mentions, request=request))

    def hold(self, selector: Selector, mentions: Mentions = "review") -> str:
        """What derives from the memories is removed. Their own texts stay until `release`."""
        with request_locks.new_request(self._db.path) as request:
            self.remove(self.block(selector, mentions, hold=True, request=request))
        return request

    def block(
        self,
        selector: Selector,
        mentions: Mentions = "review",
        *,
        hold: bool = False,
        request: str = "",
    ) -> str:
        db, request = self._db, request or new_id()
        with db.transaction():
            affected = find_affected(db, selector, mentions)
            mark = f"UPDATE memories SET state = {{}} WHERE serial {AMONG}"
            db.run(mark.format("'held'" if hold else "'going'"), affected.selected)
            stale = f"CASE WHEN {REWRITABLE} THEN 'stale' ELSE 'going' END"
            db.run(f"{mark.format(stale)} AND {rows.UNBLOCKED}", affected.derived)
            for entry in rows.read_serials(db, affected.named):
                repeats.note(db, entry, selector)
            ids = db.column(
                f"SELECT id FROM memories WHERE serial {AMONG}",
                affected.selected + affected.derived,
            )
            asked, matched = self._digests(selector)[0], bool(ids) or self.is_repeated(selector)
            # What an unfinished request has removed may be just what this one is about.
            is_clean = not db.value("SELECT 1 FROM requests WHERE stage IN (?, ?, ?)", *_OPEN)
            stage = "done" if not matched or (is_clean and not ids) else "blocked"
            db.run(
                "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
                *(request, now(), asked, matched, stage),
            )
            db.run(
                f"INSERT INTO forgotten SELECT ?, id, serial, NULL FROM memories WHERE id {AMONG}",
                *(request, ids),
            )
            sql = f"INSERT INTO mentions SELECT ?, id FROM memories WHERE serial {AMONG}"
            db.run(sql, request, affected.mentions)
            self._note_reviews(request, asked, affected.to_review)
            log.append(db, "block", request=request, selector=asked.hex(), ids=ids)
        with db.transaction(writes=False):
            self._index.wipe_forgotten()
        return request

    def complete(self, request: str) -> Receipt:
        self.finish(own=request)
        return self.receipt(request)

    def remove(self, request: str) -> None:
        db = self._db
        sql = f"SELECT serial FROM memories WHERE {_OWN} AND +state = 'stale' ORDER BY serial"
        # A memory's sources come before it, so each sees which of them were rewritten.
        for serial in db.column(sql, request) if self._summarise else ():
            self._rewrite(serial)
        with db.transaction():
            unheld = f"{_OWN} AND +state != 'held'"
            entries = rows.read(db, f"{unheld} AND text != ''", request)
            sql = f"SELECT id, wording FROM memories WHERE {unheld}"
            wordings = dict(map(tuple, db.run(sql, request)))
            if serials := db.column(f"SELECT serial FROM memories WHERE {unheld}", request):
                db.run(f"DELETE FROM terms WHERE serial {AMONG}", serials)
                db.run(f"DELETE FROM memories WHERE serial {AMONG}", serials)
                log.append(db, "remove", request=request, count=len(serials))
            for entry in entries:
                if repeats.is_noted(db, wording := wordings[entry.id], entry):
                    continue
                # Words that the subject still has in another memory must stay writable.
                if not db.value(_IS_KEPT, wording, folded_name(entry.subject)):
                    repeats.note(db, entry)
            db.run(
                "UPDATE requests SET stage = 'removed' WHERE stage = 'blocked' AND NOT EXISTS "
                "(SELECT 1 FROM forgotten JOIN memories USING (id) WHERE request = requests.id)"
            )

    def clear_files(self, patience: float) -> None:
        db, at_stage = self._db, "SELECT id FROM requests WHERE stage = ?"
        if removed := db.column(at_stage, "removed"):
            db.vacuum()
            self._advance(removed, "removed", "vacuumed")
        if (vacuumed := db.column(at_stage, "vacuumed")) and db.empty_journal(patience):
            self._advance(vacuumed, "vacuumed", "done")

    def finish(self, *, own: str = "", waits: bool = True) -> None:
        """Finish `own`, and each request that was cut short, since `own` may repeat one."""
        self._failure = ""
        try:
            if own:
                self.remove(own)
            with self._db.transaction(writes=False):
                sql = "SELECT id, stage FROM requests WHERE stage IN (?, ?, ?)"
                stages = dict(map(tuple, self._db.run(sql, *_OPEN)))
            # A process that is still at work may have a summariser that this one lacks.
            in_progress = request_locks.in_progress(self._db.path) - {own}
            unattended = [request for request in stages if request not in in_progress]
            for request in unattended:
                if stages[request] == "blocked" and request != own:
                    self.remove(request)
            if unattended:
                self.clear_files(self._patience if waits else 0)
        # What is blocked stays blocked, so on a full disk the store can still be read.
        except RunError as error:
            self._failure = (
                f"Writing failed ({error.__cause__}). Clearing needs as much free space as the "
                "store takes. Then verify again."
            )
            # A failed VACUUM leaves its pages in the write-ahead log.
            with suppress(RunError):
                self._db.empty_journal(0)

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

    def retain_sample(self, request: str, before: str, count: int, seed: int) -> list[Entry]:
        """Underived memories from before a time, none of which concerns the request."""
        with self._db.transaction(writes=False):
            serials = self._db.column(
                "SELECT serial FROM memories WHERE +state = 'live' AND created < ? "
                "AND serial NOT IN (SELECT child FROM lineage) "
                "AND id NOT IN (SELECT id FROM mentions WHERE request = ?) ORDER BY serial",
                *(before, request),
            )
            sample = Random(seed).sample(serials, min(len(serials), count))
            return [rows.read(self._db, "serial = ?", serial)[0] for serial in sample]

    def record_verdict(self, request: str, verdict: str, model_digest: str) -> None:
        with self._db.transaction():
            sql = "UPDATE requests SET weights = ? WHERE id = ? AND weights IS NULL"
            if self._db.run(sql, verdict, request).rowcount:
                log.append(
                    self._db, "weights", request=request, verdict=verdict, model=model_digest
                )

    def release(self, request: str) -> None:
        with self._db.transaction():
            sql = f"UPDATE memories SET state = 'going' WHERE {_OWN} AND state = 'held'"
            self._db.run(sql, request)

    def was_asked(self, selector: Selector, request: str) -> bool:
        return self._asked(request) in self._digests(selector)

    def is_repeated(self, selector: Selector) -> bool:
        """Whether it once matched something."""
        sql = (
            "SELECT 1 FROM requests WHERE selector IN (?, ?, ?) "
            "AND EXISTS (SELECT 1 FROM forgotten WHERE request = requests.id)"
        )
        # An id that was never stored is refused before this.
        return bool(selector.ids or self._db.value(sql, *self._digests(selector)))

    def mentions(self, request: str | None = None) -> list[str]:
        """Of one request, or of all."""
        listed = (
            "SELECT id FROM mentions WHERE request = ?" if request else "SELECT id FROM mentions"
        )
        sql = f"SELECT id FROM memories WHERE id IN ({listed}) AND +state = 'live' ORDER BY serial"
        return self._db.column(sql, *filter(None, [request]))

    def to_review(self, request: str | None = None) -> list[str]:
        """The mentions that are still there, and keep this request, or any, from being done."""
        sql = "SELECT value FROM settings WHERE name GLOB ?"
        pattern = f"{_TO_REVIEW} *"
        if request:
            pattern = f"{_TO_REVIEW} {self._asked(request).hex()}"
        ids = [one for listed in self._db.column(sql, pattern) for one in json.loads(listed)]
        sql = f"SELECT id FROM memories WHERE id {AMONG} AND +state = 'live' ORDER BY serial"
        return self._db.column(sql, ids)

    def receipt(self, request: str) -> Receipt:
        db = self._db
        with db.transaction(writes=False):
            row = db.run("SELECT * FROM requests WHERE id = ?", request).fetchall()[0]
            gone = db.run("SELECT id, successor FROM forgotten WHERE request = ?", request)
            successors = dict(map(tuple, gone))
            is_held = db.value(f"SELECT 1 FROM memories WHERE {_OWN} AND state = 'held'", request)
            reason = _REASONS.get("held" if is_held else row["stage"], "")
            receipt = Receipt(
                id=request,
                created=row["created"],
                status="done" if row["stage"] == "done" else "pending",
                reason=reason and f"{reason} {self._failure}".strip(),
                removed=list(successors),
                regenerated={old: new for old, new in successors.items() if new},
                mentions=self.mentions(request),
                weights=row["weights"],
                log_head=log.head(db),
            )
            to_review = self.to_review(request)
        if not row["matched"]:
            return receipt.model_copy(update={"status": "no_match", "reason": NO_MATCH})
        if to_review and receipt.status == "done":
            reason = _INCOMPLETE.format(", ".join(to_review))
            return receipt.model_copy(update={"status": "incomplete", "reason": reason})
        return receipt

    def _note_reviews(self, request: str, asked: bytes, serials: list[int]) -> None:
        """The latest request for a subject decides which of its mentions are still open."""
        name = f"{_TO_REVIEW} {asked.hex()}"
        ids = self._db.column(f"SELECT id FROM memories WHERE serial {AMONG}", serials)
        if ids and self._db.value("SELECT matched FROM requests WHERE id = ?", request):
            self._db.set(name, json.dumps(ids))
        else:
            self._db.run("DELETE FROM settings WHERE name = ?", name)

    def _asked(self, request: str) -> bytes:
        """The digest of the request's selector."""
        return self._db.value("SELECT selector FROM requests WHERE id = ?", request) or b""

    def _rewrite(self, serial: int) -> None:
        db, is_stale = self._db, "serial = ? AND state = 'stale'"
        with db.transaction(writes=False):
            stale = rows.read(db, is_stale, serial)
            left = {p["id"]: p["text"] for p in rows.sources(db, serial) if p["state"] == "live"}
        if not stale or not left or not self._summarise:
            return
        old = stale[0]
        try:
            text = self._summarise(list(left.values()))
            draft = Draft(text, old.subject, list(left), old.source, old.kind)
            draft.check()
            [vector] = self._embed([text])
            with db.transaction():
                if not db.run(
                    f"UPDATE memories SET state = 'going' WHERE {is_stale}", serial
                ).rowcount:
                    return
                if self._invents_a_repeat(draft, list(left.values())):
                    raise Refused("The summary repeats something that was forgotten.")
                self._embed.record(len(vector))
                heir, successor = rows.insert(db, draft, vector)
                db.run("UPDATE lineage SET parent = ? WHERE parent = ?", heir, serial)
                db.run("UPDATE forgotten SET successor = ? WHERE id = ?", successor, old.id)
                log.append(db, "add", ids=[successor], replaces=old.id)
        # Whatever the caller's summariser raises, the old text must still go.
        except Exception as error:
            logging.getLogger("unlearner").warning(
                "%s could not be rewritten (%s), so it is deleted.", old.id, type(error).__name__
            )

    def _invents_a_repeat(self, draft: Draft, sources: list[str]) -> bool:
        """Whoever the summary is about, it may have forgotten words only from its own sources."""
        summary, *given = (replace(draft, text=t, subject=None) for t in (draft.text, *sources))
        is_repeat = repeats.is_repeat
        return is_repeat(self._db, summary) and not any(is_repeat(self._db, one) for one in given)

    def _digests(self, selector: Selector) -> tuple[bytes, bytes, bytes]:
        """In today's format; as earlier releases made it, without an id's case; and in format 1."""
        named = map(folded_name, (selector.subject, selector.source))
        exact = case_sensitive_words(selector.subject or selector.source)
        parts = [2, sorted(selector.ids), *named, selector.key]
        current, earlier = (self._db.hasher(repr(p)).digest() for p in (parts + exact, parts))
        return current, earlier, format_1.selector_digest(self._db, selector)

    def _advance(self, requests: list[str], old: str, new: str) -> None:
        with self._db.transaction():
            sql = f"UPDATE requests SET stage = ? WHERE stage = ? AND id {AMONG}"
            if self._db.run(sql, new, old, requests).rowcount and new == "done":
                log.append(self._db, "clear", requests=requests)
