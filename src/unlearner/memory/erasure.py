"""The stages of a request to forget: block, rewrite, remove, and clear the files.

Each stage is a transaction, so another process can finish a request whose process was killed.
"""

import glob
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout

from unlearner.core.errors import RunError
from unlearner.core.files import PRIVATE_FILE
from unlearner.core.names import case_sensitive_words, folded_name
from unlearner.memory import format_1, log, repeats, rows
from unlearner.memory.affected import REWRITABLE, find_affected, rewritten, suggestions
from unlearner.memory.database import AMONG, Database, new_id, now
from unlearner.memory.entries import NO_MATCH, Draft, Entry, Preview, Receipt, Refused, Selector
from unlearner.memory.index import Embedding, Index

Summarise = Callable[[list[str]], str]
"""Returns a memory's new text, given the texts of its remaining sources."""
_OF_REQUEST = "id IN (SELECT id FROM forgotten WHERE request = ?)"
"""An SQL condition: the memory is one of those that a given request removes."""
_HELD = f"{_OF_REQUEST} AND state = 'held'"
_UNFINISHED = "stage IN ('blocked', 'removed', 'vacuumed')"
_HAS_WORDING = "SELECT 1 FROM memories WHERE wording = ? AND +folded_subject IS ?"
_TO_REVIEW = "mentions to review"
"""This and a selector's digest form the name of the setting that lists those memories' ids."""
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


@dataclass
class Erasure:
    """Carries out a store's requests to forget."""

    db: Database
    embed: Embedding
    index: Index
    summarise: Summarise | None
    patience: float
    _failure: str = ""

    def preview(self, selector: Selector) -> Preview:
        db = self.db
        with db.transaction(writes=False):
            affected = find_affected(db, selector)
            regenerated = rewritten(db, affected) if self.summarise else []
            matched = bool(affected.selected) or self._is_repeated(selector)
            return Preview(
                selected=rows.read_serials(db, affected.selected),
                derived=rows.read_serials(db, affected.derived),
                regenerated=[entry.id for entry in rows.read_serials(db, regenerated)],
                mentions=rows.read_serials(db, affected.mentions),
                matched=matched,
                suggestions=[] if matched else suggestions(db, selector),
            )

    def forget(self, selector: Selector) -> Receipt:
        with _new_request(self.db.path) as request:
            self.block(request, selector)
            return self.complete(request)

    def hold(self, selector: Selector) -> str:
        """Block the memories and remove what is derived from them.

        Their texts remain until `release`.
        """
        with _new_request(self.db.path) as request:
            self.block(request, selector, hold=True)
            self.remove(request)
        return request

    def block(self, request: str, selector: Selector, *, hold: bool = False) -> None:
        """Record a new request, and make its memories impossible to recall."""
        db = self.db
        with db.transaction():
            affected = find_affected(db, selector)
            mark = f"UPDATE memories SET state = {{}} WHERE serial {AMONG}"
            db.run(mark.format("'held'" if hold else "'going'"), affected.selected)
            stale = f"CASE WHEN {REWRITABLE} THEN 'stale' ELSE 'going' END"
            db.run(f"{mark.format(stale)} AND {rows.UNBLOCKED}", affected.derived)
            for entry in rows.read_serials(db, affected.named):
                repeats.note(db, entry, selector)
            ids = self._ids(affected.selected + affected.derived)
            digest, matched = self._digests(selector)[0], bool(ids) or self._is_repeated(selector)
            # An unfinished request may have removed the same memories, and not yet their bytes.
            is_clean = not db.value(f"SELECT 1 FROM requests WHERE {_UNFINISHED}")
            stage = "done" if not matched or (is_clean and not ids) else "blocked"
            db.run(
                "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
                *(request, now(), digest, matched, stage),
            )
            db.run(
                f"INSERT INTO forgotten SELECT ?, id, serial, NULL FROM memories WHERE id {AMONG}",
                *(request, ids),
            )
            sql = f"INSERT INTO mentions SELECT ?, id FROM memories WHERE serial {AMONG}"
            db.run(sql, request, affected.mentions)
            self._set_reviews(digest, self._ids(affected.to_review) if matched else [])
            log.append(db, "block", request=request, selector=digest.hex(), ids=ids)
        with db.transaction(writes=False):
            self.index.wipe_forgotten()

    def complete(self, request: str) -> Receipt:
        self.finish(own=request)
        return self.receipt(request)

    def remove(self, request: str) -> None:
        """Rewrite the request's derived memories where possible, and delete its blocked rows."""
        db = self.db
        stale = f"{_OF_REQUEST} AND +state = 'stale'"
        # Sources have lower serials, so they are rewritten before what is derived from them.
        for serial in sorted(rows.serials(db, stale, request)) if self.summarise else ():
            self._rewrite(serial)
        with db.transaction():
            unheld = f"{_OF_REQUEST} AND +state != 'held'"
            entries = rows.read(db, f"{unheld} AND text != ''", request)
            sql = f"SELECT id, wording FROM memories WHERE {unheld}"
            wordings = dict(map(tuple, db.run(sql, request)))
            if serials := rows.serials(db, unheld, request):
                db.run(f"DELETE FROM terms WHERE serial {AMONG}", serials)
                db.run(f"DELETE FROM memories WHERE serial {AMONG}", serials)
                log.append(db, "remove", request=request, count=len(serials))
            for entry in entries:
                if repeats.is_noted(db, wording := wordings[entry.id], entry):
                    continue
                # If another of the subject's memories has these words, they must not be refused.
                if not db.value(_HAS_WORDING, wording, folded_name(entry.subject)):
                    repeats.note(db, entry)
            db.run(
                "UPDATE requests SET stage = 'removed' WHERE stage = 'blocked' AND NOT EXISTS "
                "(SELECT 1 FROM forgotten JOIN memories USING (id) WHERE request = requests.id)"
            )

    def _clear_files(self, patience: float) -> None:
        """Erase the bytes of deleted rows.

        Waits `patience` seconds for readers of the old pages.
        """
        db, at_stage = self.db, "SELECT id FROM requests WHERE stage = ?"
        if removed := db.column(at_stage, "removed"):
            db.vacuum()
            self._advance(removed, "removed", "vacuumed")
        if (vacuumed := db.column(at_stage, "vacuumed")) and db.empty_journal(patience):
            self._advance(vacuumed, "vacuumed", "done")

    def finish(self, *, own: str = "", waits: bool = True) -> None:
        """Finish the request `own` and every interrupted request, because `own` may repeat one."""
        self._failure = ""
        try:
            if own:
                self.remove(own)
            with self.db.transaction(writes=False):
                sql = f"SELECT id, stage FROM requests WHERE {_UNFINISHED}"
                stages = dict(map(tuple, self.db.run(sql)))
            # Leave a running process's requests to it. It may have a summariser.
            in_progress = _in_progress(self.db.path) - {own}
            unattended = [request for request in stages if request not in in_progress]
            for request in unattended:
                if stages[request] == "blocked" and request != own:
                    self.remove(request)
            if unattended:
                self._clear_files(self.patience if waits else 0)
        # The memories remain blocked, so the store can still be used on a full disk.
        except RunError as error:
            self._failure = (
                f"Writing failed ({error.__cause__}). Clearing needs as much free space as the "
                "store takes. Then verify again."
            )
            # A failed VACUUM leaves its pages in the write-ahead log.
            with suppress(RunError):
                self.db.empty_journal(0)

    def held(self, request: str) -> tuple[list[Entry], str]:
        """The request's held memories, and the time when the first of them was blocked."""
        with self.db.transaction(writes=False):
            entries = rows.read(self.db, f"{_HELD} AND text != ''", request)
            since = self.db.value(
                "SELECT min(created) FROM requests JOIN forgotten ON request = requests.id "
                f"WHERE forgotten.id {AMONG}",
                [entry.id for entry in entries],
            )
        return entries, since

    def retain_sample(self, request: str, before: str, count: int, seed: int) -> list[Entry]:
        """A sample of underived memories from before a time, without the request's mentions."""
        with self.db.transaction(writes=False):
            serials = self.db.column(
                "SELECT serial FROM memories WHERE +state = 'live' AND created < ? "
                "AND serial NOT IN (SELECT child FROM lineage) "
                "AND id NOT IN (SELECT id FROM mentions WHERE request = ?) ORDER BY serial",
                *(before, request),
            )
            sample = Random(seed).sample(serials, min(len(serials), count))
            return [rows.read(self.db, "serial = ?", serial)[0] for serial in sample]

    def record_verdict(self, request: str, verdict: str, model_digest: str) -> None:
        with self.db.transaction():
            sql = "UPDATE requests SET weights = ? WHERE id = ? AND weights IS NULL"
            if self.db.run(sql, verdict, request).rowcount:
                log.append(self.db, "weights", request=request, verdict=verdict, model=model_digest)

    def release(self, request: str) -> None:
        """Let `complete` delete the texts that `hold` kept."""
        with self.db.transaction():
            self.db.run(f"UPDATE memories SET state = 'going' WHERE {_HELD}", request)

    def was_asked(self, selector: Selector, request: str) -> bool:
        """Whether the request was made with this selector."""
        return self._selector_digest(request) in self._digests(selector)

    def _is_repeated(self, selector: Selector) -> bool:
        """Whether an earlier request with this selector matched something."""
        sql = (
            "SELECT 1 FROM requests WHERE selector IN (?, ?, ?) "
            "AND EXISTS (SELECT 1 FROM forgotten WHERE request = requests.id)"
        )
        # Unknown ids were refused earlier, so any id here was once stored.
        return bool(selector.ids or self.db.value(sql, *self._digests(selector)))

    def mentions(self, request: str | None = None) -> list[str]:
        """The remaining memories that one request, or any request, listed as mentions."""
        sql = "SELECT id FROM mentions WHERE request = coalesce(?, request)"
        return self._still_live(self.db.column(sql, request))

    def to_review(self, request: str | None = None) -> list[str]:
        """The remaining mentions that make one request, or any request, incomplete."""
        pattern = f"{_TO_REVIEW} {self._selector_digest(request).hex() if request else '*'}"
        lists = self.db.column("SELECT value FROM settings WHERE name GLOB ?", pattern)
        return self._still_live([one for listed in lists for one in json.loads(listed)])

    def receipt(self, request: str) -> Receipt:
        db = self.db
        with db.transaction(writes=False):
            row = db.run("SELECT * FROM requests WHERE id = ?", request).fetchall()[0]
            gone = db.run("SELECT id, successor FROM forgotten WHERE request = ?", request)
            successors = dict(map(tuple, gone))
            is_held = db.value(f"SELECT 1 FROM memories WHERE {_HELD}", request)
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

    def _ids(self, serials: list[int]) -> list[str]:
        return self.db.column(f"SELECT id FROM memories WHERE serial {AMONG}", serials)

    def _still_live(self, ids: list[str]) -> list[str]:
        sql = f"SELECT id FROM memories WHERE id {AMONG} AND +state = 'live' ORDER BY serial"
        return self.db.column(sql, ids)

    def _set_reviews(self, selector_digest: bytes, ids: list[str]) -> None:
        """The latest request for a subject decides which of its mentions still need a review."""
        name = f"{_TO_REVIEW} {selector_digest.hex()}"
        if ids:
            self.db.set(name, json.dumps(ids))
        else:
            self.db.run("DELETE FROM settings WHERE name = ?", name)

    def _selector_digest(self, request: str) -> bytes:
        """The digest of the request's selector."""
        return self.db.value("SELECT selector FROM requests WHERE id = ?", request) or b""

    def _rewrite(self, serial: int) -> None:
        """Replace a derived memory with a new summary of its remaining sources."""
        db, is_stale = self.db, "serial = ? AND state = 'stale'"
        with db.transaction(writes=False):
            stale = rows.read(db, is_stale, serial)
            live = {p["id"]: p["text"] for p in rows.sources(db, serial) if p["state"] == "live"}
        if not stale or not live or not self.summarise:
            return
        old = stale[0]
        try:
            text = self.summarise(list(live.values()))
            draft = Draft(text, old.subject, list(live), old.source, old.kind)
            draft.check()
            [vector] = self.embed([text])
            with db.transaction():
                sql = f"UPDATE memories SET state = 'going' WHERE {is_stale}"
                if not db.run(sql, serial).rowcount:
                    return
                if self._adds_a_repeat(draft, list(live.values())):
                    raise Refused("The summary repeats something that was forgotten.")
                self.embed.record(len(vector))
                new_serial, successor = rows.insert(db, draft, vector)
                db.run("UPDATE lineage SET parent = ? WHERE parent = ?", new_serial, serial)
                db.run("UPDATE forgotten SET successor = ? WHERE id = ?", successor, old.id)
                log.append(db, "add", ids=[successor], replaces=old.id)
        # The old text must be deleted, whatever the caller's summariser raises.
        except Exception as error:
            logging.getLogger("unlearner").warning(
                "%s could not be rewritten (%s), so it is deleted.", old.id, type(error).__name__
            )

    def _adds_a_repeat(self, draft: Draft, sources: list[str]) -> bool:
        """Whether the summary has forgotten words that none of its sources has."""
        summary, *given = (replace(draft, text=t, subject=None) for t in (draft.text, *sources))
        is_repeat = repeats.is_repeat
        return is_repeat(self.db, summary) and not any(is_repeat(self.db, one) for one in given)

    def _digests(self, selector: Selector) -> tuple[bytes, bytes, bytes]:
        """The selector's current digest, an older one without an id's case, and format 1's."""
        named = map(folded_name, (selector.subject, selector.source))
        exact = case_sensitive_words(selector.subject or selector.source)
        parts = [2, sorted(selector.ids), *named, selector.key]
        current, earlier = (self.db.hasher(repr(p)).digest() for p in (parts + exact, parts))
        return current, earlier, format_1.selector_digest(self.db, selector)

    def _advance(self, requests: list[str], old: str, new: str) -> None:
        with self.db.transaction():
            sql = f"UPDATE requests SET stage = ? WHERE stage = ? AND id {AMONG}"
            if self.db.run(sql, new, old, requests).rowcount and new == "done":
                log.append(self.db, "clear", requests=requests)


@contextmanager
def _new_request(store: Path) -> Iterator[str]:
    """Yield the id of a new request, which other processes do not touch until the block ends.

    This uses a file lock and not a process id: a lock ends with its process, and an id is reused.
    """
    request = new_id()
    path = store.with_name(f"{store.name}-{request}.lock")
    lock = FileLock(path, mode=PRIVATE_FILE)
    # On a full disk the request goes ahead without a lock. Its stages are safe to run twice.
    with suppress(OSError):
        lock.acquire()
    try:
        yield request
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


def _in_progress(store: Path) -> set[str]:
    """The requests that are locked. This also removes the lock files of dead processes."""
    requests = set()
    for path in store.parent.glob(f"{glob.escape(store.name)}-{'[0-9a-f]' * 16}.lock"):
        with suppress(OSError):
            try:
                FileLock(path, timeout=0, mode=PRIVATE_FILE).acquire().lock.release()
            except Timeout:
                requests.add(path.stem.rpartition("-")[2])
            else:
                path.unlink()
    return requests
