"""What the store says of a request to forget. Only a `Preview` holds any text."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from unlearner.memory.entries import Entry

NO_MATCH = "No memory matches, so nothing was forgotten."


class Receipt(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1, 2] = 2
    id: str
    created: str
    status: Literal["done", "pending", "incomplete", "no_match"]
    """While pending, nothing of it can be recalled, but bytes may remain in the files.

    If incomplete, the subject's own memories are erased, but others still name the subject.
    """
    reason: str = ""
    """Why it is not done."""
    removed: list[str]
    regenerated: dict[str, str]
    """For each removed memory that was rewritten from its other sources, the new id."""
    mentions: list[str] = []
    """The ids of memories that stay, though they name the subject or have the same words."""
    weights: str | None = None
    """The verdict on the model that forgot the same facts, if one did."""
    log_head: str
    """The log's newest hash. Kept elsewhere, it shows whether the log was later rewritten."""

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
    mentions: list[Entry] = field(default_factory=list)
    """Memories that would stay, though they name the subject or have the same words."""
    matched: bool = True
    """False if the request would end as `no_match`."""
    suggestions: list[str] = field(default_factory=list)
    """If so, the subjects or sources that it may have meant."""

    @property
    def complaint(self) -> str:
        """What to tell someone whose request matched nothing."""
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
    problems: list[str]
    pending: list[Receipt]
    memories: int
    log_entries: int
    log_head: str
    mentions: list[str] = field(default_factory=list)
    """The ids that any receipt lists under this name, and that are still there."""
    to_review: list[str] = field(default_factory=list)
    """Those of the mentions that keep a request `incomplete`."""

    @property
    def ok(self) -> bool:
        return not (self.problems or self.pending or self.to_review)

    def __bool__(self) -> bool:
        return self.ok

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"ok": self.ok, "pending": [r.model_dump() for r in self.pending]}
