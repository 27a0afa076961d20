"""The public interface of the memory store."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from unlearner.core.errors import InputError
from unlearner.memory import log, rows
from unlearner.memory.database import Database
from unlearner.memory.entries import (
    Draft,
    Entry,
    Hit,
    Inspection,
    MemoryKind,
    Mentions,
    Preview,
    Receipt,
    Selector,
    id_list,
    require_labels,
    require_text,
)
from unlearner.memory.erasure import Erasure, Summarise
from unlearner.memory.index import Embed, Embedding, Index
from unlearner.memory.migration import migrate


class _ForgetKeywords(TypedDict, total=False):
    subject: str | None
    source: str | None
    key: str | None
    mentions: Mentions


class Memory:
    """A memory store. Several threads may share one, and several processes may open its file.

    Args:
        path: The SQLite file.
        embed: A sentence model's name, or a function from a list of texts to their vectors.
        summarise: Rewrites a derived memory from the texts of its remaining sources.
        patience: How many seconds `forget` waits for readers before it returns `pending`.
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
        kind: MemoryKind | None = None,
        key: str | None = None,
        data: Any = None,
        search_text: str | None = None,
        allow_repeat: bool = False,
    ) -> str:
        """Store a memory, and return its id once it is on disk.

        Args:
            text: What to remember.
            subject: Whom it is about.
            derived_from: The ids of the memories that it is based on. Forgetting follows them.
            source: Where it came from.
            kind: By default a summary if it is derived, and otherwise an episode.
            key: The memory replaces any other with the same key.
            data: Any JSON to keep beside the text.
            search_text: The text that search uses, instead of `text`.
            allow_repeat: Store it even if it was once forgotten.

        Raises:
            Refused: If it repeats a forgotten memory, or is derived from one.
        """
        given = (text, subject, derived_from, source, kind, key, data, search_text, allow_repeat)
        return self.add_many([Draft(*given)])[0]

    def add_many(self, drafts: Iterable[Draft | str]) -> list[str]:
        """Store all the memories or none, and return their ids. This is faster than calling `add`.

        Args:
            drafts: The memories. A string is a memory that has only a text.
        """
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
        """One memory, or None if it does not exist or was forgotten.

        Args:
            id: The memory's id.
            key: The memory's key, instead of its id.
        """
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
        kind: MemoryKind | None = None,
        key_prefix: str | None = None,
    ) -> list[Entry]:
        """The memories that pass every filter that is given, oldest first.

        Args:
            subject: Only memories about this subject, or in this LangGraph namespace.
            source: Only memories from this source.
            kind: Only memories of this kind.
            key_prefix: Only memories whose key starts with this.
        """
        with self._db.transaction(writes=False):
            return rows.read(self._db, *rows.live_matching(subject, source, kind, key_prefix))

    def search(
        self,
        query: str,
        k: int = 5,
        *,
        subject: str | None = None,
        source: str | None = None,
        kind: MemoryKind | None = None,
        key_prefix: str | None = None,
        accept: Callable[[Entry], bool] | None = None,
    ) -> list[Hit]:
        """The memories that best match a query, by meaning and by shared words, best first.

        Args:
            query: The text to search for.
            k: The most results to return.
            subject: A filter, as in `entries`.
            source: A filter, as in `entries`.
            kind: A filter, as in `entries`.
            key_prefix: A filter, as in `entries`.
            accept: A further filter. Only memories for which it returns true are results.
        """
        require_text(query, "query")
        if not isinstance(k, int) or k < 1:
            raise InputError(f"The number of results is at least 1, not {k!r}.")
        condition, *values = rows.live_matching(subject, source, kind, key_prefix)
        db, [vector], hits = self._db, self._embed([query]), []
        with db.transaction(writes=False):
            self._embed.require_match(len(vector))
            among = rows.serials(db, condition, *values) if values else None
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
        **options: Unpack[_ForgetKeywords],
    ) -> Receipt: ...

    @overload
    def forget(
        self, ids: Sequence[str] = (), *, dry_run: Literal[True], **options: Unpack[_ForgetKeywords]
    ) -> Preview: ...

    def forget(
        self,
        ids: Sequence[str] = (),
        *,
        subject: str | None = None,
        source: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        mentions: Mentions = "review",
    ) -> Receipt | Preview:
        """Remove these memories, their exact copies, and everything derived from them.

        Only a receipt whose status is `done` is a success.

        Args:
            ids: The memories to remove. Give exactly one of this and the next three arguments.
            subject: Remove the memories about this subject.
            source: Remove the memories from this source.
            key: Remove the values of this key.
            dry_run: Change nothing, and return a `Preview` of what would be removed.
            mentions: For other memories that name the subject. With `review` they remain, and the
                request is `incomplete`. `remove` erases them too, and `keep` accepts them.
        """
        selector = Selector(ids, subject, source, key, mentions)
        return self.erasure.preview(selector) if dry_run else self.erasure.forget(selector)

    def verify(self, receipt: Receipt | None = None) -> Inspection:
        """Finish any pending requests that can now be finished, and check the store and its log.

        Args:
            receipt: An earlier receipt, to check against the log.
        """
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
