"""The results of a request to forget. Only a `Preview` contains the text of a memory."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from unlearner.memory.entries import Entry

NO_MATCH = "No memory matches, so nothing was forgotten."


class Receipt(BaseModel):
    """The record of what one request removed."""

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
