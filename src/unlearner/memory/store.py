"""The store as its users see it."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from unlearner.core.errors import InputError
from unlearner.memory import log, rows
from unlearner.memory.affected import find_affected, rewritten, suggestions
from unlearner.memory.database import Database
from unlearner.memory.entries import (
    LONGEST_TEXT,
    Draft,
    Entry,
    Hit,
    Kind,
    Mentions,
    Selector,
    id_list,
    require_kind,
    require_labels,
    require_mentions,
    require_text,
)
from unlearner.memory.erasure import Erasure, Summarise
from unlearner.memory.index import Embed, Embedding, Index
from unlearner.memory.migration import migrate
from unlearner.memory.receipts import Inspection, Preview, Receipt


class _SelectorFields(TypedDict, total=False):
    subject: str | None
    source: str | None
    key: str | None


class Memory:
    """Several threads may share one, and several processes may open the same file.

    Args:
        path: The SQLite file.
        embed: A sentence model's name, or a function from a list of texts to their vectors.
        summarise: Rewrites a derived memory from the texts of its remaining sources.
        patience: How many seconds `forget` waits for readers before it says `pending`.
        create: Whether to create the file if it does not exist.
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
        """Store a memory, and return its id once it is on disk.

        Args:
            text: What to remember.
            subject: Whom it is about.
            derived_from: The ids of the memories that it draws on. Forgetting follows these links.
            source: Where it came from.
            kind: By default a summary if it is derived, and otherwise an episode.
            key: The memory replaces any other with the same key.
            data: Any JSON to keep beside the text.
            search_text: What search goes by, in place of the text.
            allow_repeat: Store it even if it was once forgotten.

        Raises:
            Refused: If it repeats a forgotten memory, or is derived from one.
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
        """The memory with this id, or with this key. None if there is none, or it is forgotten."""
        require_labels(id=id, key=key)
        if id is not None and key is not None:
            raise InputError("Give either an id or a key.")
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
        """The memories that meet every filter that is given, oldest first."""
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
        self,
        ids: Sequence[str] = (),
        *,
        dry_run: Literal[False] = False,
        mentions: Mentions = "review",
        **by: Unpack[_SelectorFields],
    ) -> Receipt: ...

    @overload
    def forget(
        self,
        ids: Sequence[str] = (),
        *,
        dry_run: Literal[True],
        mentions: Mentions = "review",
        **by: Unpack[_SelectorFields],
    ) -> Preview: ...

    def forget(
        self,
        ids: Sequence[str] = (),
        *,
        dry_run: bool = False,
        mentions: Mentions = "review",
        **by: Unpack[_SelectorFields],
    ) -> Receipt | Preview:
        """Remove these memories, their exact copies, and all that was derived from them.

        Only a receipt whose status is `done` is a success.

        Args:
            ids: The memories to remove. Give these, or one of the keywords in `by`.
            dry_run: Change nothing, and return a `Preview` of what would be removed.
            mentions: For other memories that name the subject. With `review` they stay, and the
                request is `incomplete`. `remove` erases them too, and `keep` accepts them.
            by: `subject`, `source` or `key`.
        """
        selector = Selector(ids, **by)
        require_mentions(mentions, selector)
        if dry_run:
            return self._preview(selector, mentions)
        return self.erasure.carry_out(selector, mentions)

    def verify(self, receipt: Receipt | None = None) -> Inspection:
        """Finish what is pending if that is now possible, and recheck the store and its log."""
        db = self._db
        self.erasure.finish()
        with db.transaction(writes=False):
            problems = log.problems(db, receipt)
            pending = db.column("SELECT id FROM requests WHERE stage != 'done' ORDER BY created")
            live = db.value("SELECT count(*) FROM memories WHERE state = 'live'")
            logged, head = db.value("SELECT count(*) FROM log"), log.head(db)
            mentions, to_review = self.erasure.mentions(), self.erasure.to_review()
        receipts = list(map(self.erasure.receipt, pending))
        return Inspection(problems, receipts, live, logged, head, mentions, to_review)

    def _preview(self, selector: Selector, mentions: Mentions) -> Preview:
        db = self._db
        with db.transaction(writes=False):
            affected = find_affected(db, selector, mentions)
            anew = rewritten(db, affected) if self._rewrites else []
            selected, derived, kept, staying = (
                rows.read_serials(db, some)
                for some in (affected.selected, affected.derived, anew, affected.mentions)
            )
            matched = bool(affected.selected) or self.erasure.is_repeated(selector)
            similar = [] if matched else suggestions(db, selector)
        return Preview(selected, derived, [entry.id for entry in kept], staying, matched, similar)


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
