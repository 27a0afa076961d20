"""The store as its users see it."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from unlearner.core.errors import InputError
from unlearner.memory import checking, log, naming, rows
from unlearner.memory.database import Database
from unlearner.memory.embedding import Embed, Embedding
from unlearner.memory.entries import (
    LONGEST_TEXT,
    Draft,
    Entry,
    Hit,
    Kind,
    Selector,
    id_list,
    require_kind,
    require_labels,
    require_text,
)
from unlearner.memory.erasure import Erasure, Summarise
from unlearner.memory.index import Index
from unlearner.memory.migration import migrate
from unlearner.memory.reach import reach, rewritten
from unlearner.memory.receipts import Inspection, Preview, Receipt


class _By(TypedDict, total=False):
    subject: str | None
    source: str | None
    key: str | None


class Memory:
    """Several threads may share one, and several processes may open the same file.

    `embed` is a sentence model's name or a function from a list of texts to their vectors.
    `summarise` writes a derived memory anew from the texts of its remaining sources.
    `patience` is how many seconds `forget` waits for readers before it says pending.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        embed: Embed | str | Path | None = None,
        summarise: Summarise | None = None,
        patience: float = 3.0,
        create: bool = True,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        self._db = Database(self.path, create=create)
        self._embed, self._index = Embedding(self._db, embed), Index(self._db)
        self._rewrites = summarise is not None
        self.erasure = Erasure(self._db, self._embed, self._index, summarise, patience)
        """The stages of `forget`, for `unlearner.forget_memory`. Not for other callers."""
        try:
            migrate(self._db)
            self.erasure.finish(waits=False)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def add(
        self,
        text: str,
        subject: str | None = None,
        derived_from: Sequence[str] = (),
        *,
        source: str | None = None,
        kind: Kind | None = None,
        key: str | None = None,
        data: Any = None,
        search_text: str | None = None,
        allow_repeat: bool = False,
    ) -> str:
        """Returns its id, once it is on disk. Raises `Refused` if it brings back the forgotten.

        `subject` is whom it is about, and `source` where it came from. Left out, `kind` is a
        summary if it is derived, and else an episode. It replaces any memory with the same `key`.
        `data` is any JSON to keep beside it. Search finds it by `search_text`, if that is given.
        """
        given = (text, subject, derived_from, source, kind, key, data, search_text, allow_repeat)
        return self.add_many([Draft(*given)])[0]

    def add_many(self, drafts: Iterable[Draft | str]) -> list[str]:
        """All or none, and much faster than one by one."""
        wanted = [draft if isinstance(draft, Draft) else Draft(draft) for draft in drafts]
        for draft in wanted:
            draft.check()
        searched = [draft.searched for draft in wanted if draft.searched]
        vectors = list(self._embed(searched)) if searched else []
        with self._db.transaction():
            if vectors:
                self._embed.record(len(vectors[0]))
            each = iter(vectors)
            ids = [rows.insert(self._db, d, next(each) if d.searched else None)[1] for d in wanted]
            log.append(self._db, "add", ids=ids)
        return ids

    def get(self, id: str | None = None, *, key: str | None = None) -> Entry | None:
        require_labels(id=id, key=key)
        column, value = ("key", key) if id is None else ("id", id_list(id)[0])
        with self._db.transaction(writes=False):
            return next(iter(rows.read(self._db, f"{column} = ? AND +state = 'live'", value)), None)

    def entries(
        self,
        *,
        subject: str | None = None,
        source: str | None = None,
        kind: Kind | None = None,
        key_prefix: str | None = None,
    ) -> list[Entry]:
        """Oldest first."""
        with self._db.transaction(writes=False):
            return rows.read(self._db, *_narrowed(subject, source, kind, key_prefix))

    def search(
        self,
        query: str,
        k: int = 5,
        *,
        subject: str | None = None,
        source: str | None = None,
        kind: Kind | None = None,
        key_prefix: str | None = None,
        accept: Callable[[Entry], bool] | None = None,
    ) -> list[Hit]:
        """The `k` best by meaning and by shared words, of those that `accept` lets through."""
        require_text(query, "query", LONGEST_TEXT)
        if not isinstance(k, int) or k < 1:
            raise InputError(f"The number of results is at least 1, not {k!r}.")
        condition, *values = _narrowed(subject, source, kind, key_prefix)
        db, [vector], hits = self._db, self._embed([query]), []
        with db.transaction(writes=False):
            self._embed.require_match(len(vector))
            sql = f"SELECT serial FROM memories WHERE {condition}"
            among = db.column(sql, *values) if values else None
            for serial, score in self._index.ranked(query, vector, among):
                entries = rows.read(db, "serial = ? AND state = 'live'", serial)
                hits += [Hit(**vars(entry), score=score) for entry in filter(accept, entries)]
                if len(hits) == k:
                    break
        return hits

    @overload
    def forget(
        self, ids: Sequence[str] = (), *, dry_run: Literal[False] = False, **by: Unpack[_By]
    ) -> Receipt: ...

    @overload
    def forget(
        self, ids: Sequence[str] = (), *, dry_run: Literal[True], **by: Unpack[_By]
    ) -> Preview: ...

    def forget(
        self, ids: Sequence[str] = (), *, dry_run: bool = False, **by: Unpack[_By]
    ) -> Receipt | Preview:
        """Remove these memories, their exact copies, and all that was derived from them.

        Give ids, or one of `subject`, `source` and `key`.
        Only a receipt whose status is `done` is a success.
        """
        selector = Selector(ids, **by)
        return self._preview(selector) if dry_run else self.erasure.carry_out(selector)

    def verify(self, receipt: Receipt | None = None) -> Inspection:
        """Finish what is pending if that is now possible, and recheck the store and its log."""
        db = self._db
        self.erasure.finish()
        with db.transaction(writes=False):
            problems = checking.problems(db, receipt)
            pending = db.column("SELECT id FROM requests WHERE stage != 'done' ORDER BY created")
            live = db.value("SELECT count(*) FROM memories WHERE state = 'live'")
            logged, head = db.value("SELECT count(*) FROM log"), log.head(db)
            mentions = self.erasure.mentions()
        receipts = list(map(self.erasure.receipt, pending))
        return Inspection(problems, receipts, live, logged, head, mentions)

    def _preview(self, selector: Selector) -> Preview:
        db = self._db
        with db.transaction(writes=False):
            reached = reach(db, selector)
            anew = rewritten(db, reached) if self._rewrites else []
            selected, derived, kept, mentions = (
                rows.read_serials(db, some)
                for some in (reached.selected, reached.derived, anew, reached.mentions)
            )
            matched = bool(reached.selected) or self.erasure.is_repeated(selector)
            similar = [] if matched else naming.suggestions(db, selector)
        return Preview(selected, derived, [entry.id for entry in kept], mentions, matched, similar)


def _narrowed(
    subject: str | None, source: str | None, kind: Kind | None, key_prefix: str | None
) -> tuple[Any, ...]:
    """A condition, and its values."""
    require_labels(subject=subject, source=source, key=key_prefix)
    require_kind(kind)
    given = [
        *([rows.about(subject)] if subject else []),
        *([rows.from_source(source)] if source else []),
        *([("key >= ? AND key < ?", key_prefix, f"{key_prefix}\U0010ffff")] if key_prefix else []),
    ]
    # The plus keeps SQLite from picking the index of states over a narrower one.
    state = "state" if kind and not given else "+state"
    given += [("kind = ?", kind)] if kind else []
    conditions = " AND ".join([f"{state} = 'live'", *(condition for condition, *_ in given)])
    return conditions, *(value for _, *values in given for value in values)
