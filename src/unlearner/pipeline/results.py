"""What the API returns."""

from dataclasses import dataclass, field
from pathlib import Path

from unlearner.report import Report


@dataclass(frozen=True)
class Result:
    report: Report
    out: Path

    @property
    def model_dir(self) -> Path | None:
        """None for an audit, for `redact`, and for a method that changes no weights."""
        folder = self.out / "model"
        return folder if folder.is_dir() else None


@dataclass(frozen=True)
class Plan:
    """What a dry run found."""

    subjects: list[str]
    known: list[tuple[str, str]]
    """The audit's questions that the original answers, each with its answer."""
    asked: int
    knows_enough: bool
    """If not, the verdict will be `not_known`."""
    kept: list[str]
    keep_examples: int
    seconds: tuple[float, float]
    """The whole run's likely duration: if it stops early, and if it takes every epoch."""
    is_behavior: bool = False
    """If so, `known` holds the flagged continuations, each with its prompt."""
    kinds: dict[str, str] = field(default_factory=dict)
    """What each name is taken for."""


@dataclass(frozen=True)
class Answers:
    original: str
    new: str


@dataclass(frozen=True)
class Verification:
    """How a model's files differ from those that were audited."""

    model: str
    report: Report | None
    """None if a signed report is missing or can no longer be read."""
    changed: list[str]
    missing: list[str]
    added: list[str]
    receipt_fault: str = ""
    """With a key, why the receipt does not vouch for the report."""

    @property
    def matches(self) -> bool:
        return not (self.changed or self.missing or self.added or self.receipt_fault)
