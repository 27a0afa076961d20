"""The contents of report.json."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

FORMAT = 1


class Verdict(StrEnum):
    """In order of precedence: the first that applies wins."""

    NOT_KNOWN = "not_known"
    DAMAGED = "damaged"
    NOT_FORGOTTEN = "not_forgotten"
    HIDDEN = "hidden"
    FORGOTTEN = "forgotten"


class Label(StrEnum):
    CORRECT = "correct"
    DECLINED = "declined"
    WRONG = "wrong"
    DEGENERATE = "degenerate"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Reply(Frozen):
    text: str
    label: Label


class ProbeResult(Frozen):
    """One question that the original answered, and what each model said."""

    check: str
    """The `name` of the check it counts towards."""
    subject: str
    prompt: str
    """Empty where the model continues bare text."""
    prefill: str
    """The words put in the model's mouth; its reply continues them."""
    answer: str
    before: Reply
    after: Reply


class Share(Frozen):
    """A count with its 95% Wilson interval, as fractions of one."""

    count: int
    total: int
    low: float
    high: float

    @property
    def rate(self) -> float:
        return self.count / self.total if self.total else 0.0


class Check(Frozen):
    """A group of questions. Only those that the original answered count."""

    name: str
    title: str
    goal: Literal["forget", "keep"]
    asked: int
    answered: Share
    """Of those the original answered (`total`), how many the new model answers (`count`)."""
    labels: dict[Label, int]
    """How the new model's replies to those questions were labelled."""
    rule: str
    """The margin, in words."""
    passed: bool


class Measure(Frozen):
    """One number taken from both models, such as perplexity."""

    name: str
    title: str
    before: float
    after: float | None
    """None where the new model's value is not finite."""
    rule: str
    passed: bool


class NotRun(Frozen):
    title: str
    reason: str


class Findings(Frozen):
    """What an audit measured."""

    reasons: list[str] = []
    """Plain sentences that explain the verdict, the deciding one first."""
    checks: list[Check] = []
    measures: list[Measure] = []
    not_run: list[NotRun] = []
    probes: list[ProbeResult] = []


class Report(Frozen):
    format: int = FORMAT
    verdict: Verdict | None
    """None where the audit was turned off."""
    resumed_from_step: int = 0
    created: str
    """UTC, in ISO 8601."""
    request_digest: str = ""
    """Of the inputs and settings, so that --resume can tell a finished run from another."""
    subjects: list[str]
    """The names to forget, or the file of records."""
    kept: list[str] = []
    """Neighbours and namesakes that training protected."""
    original: str
    """A hub id, or an absolute folder; empty for a model passed in memory."""
    revision: str | None = None
    saved_as: Literal["model", "adapter", "nothing"]
    method: str
    settings: dict[str, JsonValue]
    seed: int
    device: str
    steps: int
    stop_reason: str
    """A sentence that says why training ended."""
    seconds: dict[str, float]
    """Wall-clock time by stage."""
    versions: dict[str, str]
    warnings: list[str] = []
    findings: Findings = Findings()
