"""What the store says of a request to forget. Only a `Preview` holds any text."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from unlearner.memory.entries import Entry


class Receipt(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    id: str
    created: str
    status: Literal["done", "pending"]
    """Either way nothing of it can be recalled. While pending, bytes may remain in the files."""
    reason: str = ""
    """Why it is pending."""
    removed: list[str]
    regenerated: dict[str, str]
    """For each removed memory that was written anew from its other sources, the new id."""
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
    """The ids, among `derived`, that would be written anew."""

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

    @property
    def ok(self) -> bool:
        return not self.problems and not self.pending

    def __bool__(self) -> bool:
        return self.ok

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"ok": self.ok, "pending": [r.model_dump() for r in self.pending]}
