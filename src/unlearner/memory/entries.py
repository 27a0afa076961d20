"""The types that the store takes and returns, and the checks of its input."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict

from unlearner.core.errors import InputError

MemoryKind = Literal["episode", "summary", "reflection", "entity"]
_KINDS: tuple[MemoryKind, ...] = get_args(MemoryKind)
Mentions = Literal["review", "remove", "keep"]
"""What a request does with memories that name its subject, but belong to another subject."""
NO_MATCH = "No memory matches, so nothing was forgotten."
_LONGEST_TEXT = 1_000_000
"""In characters. This is far more than a note needs, and limits the time of one write."""
_LONGEST_DATA = 10_000_000
"""In characters of JSON, whose escapes take up to six for each character of a text."""
_LONGEST_LABEL = 4_000
"""In characters. A key can be a whole path or URL."""


class Refused(InputError):
    """A write would bring back something that was forgotten."""


@dataclass(frozen=True)
class Draft:
    """A memory to add. The fields are the arguments of `Memory.add`."""

    text: str
    subject: str | None = None
    derived_from: Sequence[str] = ()
    source: str | None = None
    kind: MemoryKind | None = None
    key: str | None = None
    data: Any = None
    search_text: str | None = None
    allow_repeat: bool = False

    @property
    def parents(self) -> list[str]:
        return id_list(self.derived_from)

    @property
    def searched(self) -> str:
        """The text that search uses."""
        return self.text if self.search_text is None else self.search_text

    def check(self) -> None:
        require_text(self.text, "text")
        if self.search_text:
            require_text(self.search_text, "search text")
        require_labels(subject=self.subject, source=self.source, key=self.key)
        require_kind(self.kind)
        if not (self.parents or self.subject or self.source) and self.kind not in (None, "episode"):
            raise InputError(
                f"Give this {self.kind} a subject, a source or what it is derived from. "
                "Otherwise no request to forget would reach it."
            )
        try:
            size = len(json.dumps(self.data))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The data cannot be stored as JSON: {error}") from None
        if size > _LONGEST_DATA:
            raise InputError(f"The data is over the limit of {_LONGEST_DATA:,} characters.")


@dataclass(frozen=True)
class Entry:
    """A stored memory."""

    id: str
    text: str
    kind: MemoryKind
    subject: str | None
    source: str | None
    key: str | None
    data: Any
    created: str
    derived_from: tuple[str, ...]

    @property
    def references(self) -> int:
        """The number of memories that it is derived from."""
        return len(self.derived_from)


@dataclass(frozen=True)
class Hit(Entry):
    """A search result."""

    score: float


@dataclass(frozen=True)
class Selector:
    """Which memories a request is about. Exactly one of the first four fields is set."""

    ids: Sequence[str] = ()
    subject: str | None = None
    source: str | None = None
    key: str | None = None
    mentions: Mentions = "review"

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", id_list(self.ids))
        require_labels(subject=self.subject, source=self.source, key=self.key)
        if sum(map(bool, (self.ids, self.subject, self.source, self.key))) != 1:
            raise InputError("Say what to forget in one way: by ids, by subject or by source.")
        if self.mentions not in get_args(Mentions):
            raise InputError(f"`mentions` is review, remove or keep, not {self.mentions!r}.")
        if self.mentions != "review" and not self.subject:
            raise InputError("Only a request for a subject has mentions to remove or to keep.")


class Receipt(BaseModel):
    """The record of what one request removed. It contains no text of a memory."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1, 2] = 2
    id: str
    created: str
    status: Literal["done", "pending", "incomplete", "no_match"]
    """`pending`: nothing can be recalled any more, but bytes may remain in the files.

    `incomplete`: the subject's own memories are erased, but others still name the subject.
    """
    reason: str = ""
    """Why it is not done."""
    removed: list[str]
    regenerated: dict[str, str]
    """For each removed memory that was rewritten from its other sources, the new id."""
    mentions: list[str] = []
    """The ids of remaining memories that name the subject, or have the same words."""
    weights: str | None = None
    """The verdict on the model that forgot the same facts, if one did."""
    log_head: str
    """The log's newest hash. If it is stored elsewhere, it reveals a later rewrite of the log."""

    @property
    def pending(self) -> bool:
        return self.status == "pending"


@dataclass(frozen=True)
class Preview:
    """What a request would remove."""

    selected: list[Entry]
    derived: list[Entry]
    regenerated: list[str]
    """The ids, among `derived`, that would be rewritten."""
    mentions: list[Entry]
    """The memories that would remain, although they name the subject or have the same words."""
    matched: bool
    """False if the request would end as `no_match`."""
    suggestions: list[str]
    """If nothing matched, the subjects or sources that the user may have meant."""

    @property
    def complaint(self) -> str:
        """The message for a request that matched nothing."""
        sentences = [NO_MATCH]
        if self.suggestions:
            sentences.append(f"Did you mean {' or '.join(map(repr, self.suggestions))}?")
        if self.mentions:
            sentences.append(f"These memories name it: {', '.join(e.id for e in self.mentions)}.")
        return " ".join(sentences)

    @property
    def removed(self) -> list[str]:
        return [entry.id for entry in self.selected + self.derived]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Inspection:
    """The result of `Memory.verify`."""

    problems: list[str]
    pending: list[Receipt]
    memories: int
    log_entries: int
    log_head: str
    mentions: list[str]
    """The ids in any receipt's `mentions` whose memories still exist."""
    to_review: list[str]
    """Those of the mentions that keep a request `incomplete`."""

    @property
    def ok(self) -> bool:
        return not (self.problems or self.pending or self.to_review)

    def __bool__(self) -> bool:
        return self.ok

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"ok": self.ok, "pending": [r.model_dump() for r in self.pending]}


def id_list(given: str | Iterable[str] | None) -> list[str]:
    ids = [given] if isinstance(given, str) else list(given or ())
    for one in ids:
        require_text(one, "id", _LONGEST_LABEL)
    return list(dict.fromkeys(one.strip().lower() for one in ids))


def require_labels(**labels: str | None) -> None:
    for what, label in labels.items():
        if label is not None:
            require_text(label, what, _LONGEST_LABEL)


def require_kind(kind: str | None) -> None:
    if kind not in (None, *_KINDS):
        raise InputError(f"There is no kind {kind!r}. Choose from: {', '.join(_KINDS)}.")


def require_text(text: object, what: str, longest: int = _LONGEST_TEXT) -> None:
    if not isinstance(text, str):
        raise InputError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > longest:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {longest:,}.")
    if not text.strip():
        raise InputError(f"The {what} is empty.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"The {what} is not valid text. Set the terminal to UTF-8.") from None
