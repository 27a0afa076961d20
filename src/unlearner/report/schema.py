"""The contents of report.json."""

from enum import StrEnum
from typing import Final, Literal, Self

from pydantic import BaseModel, ConfigDict, JsonValue

from unlearner.data.interface import Ending

FORMAT = 3
WITHHELD = "(withheld)"
UNRESOLVED: Final = "unresolved"
"""The outcome of a request that matches no row, or that matches several people."""
BASE = "base/"
"""In an adapter's fingerprint, begins the names of its base model's files."""
LARGE_MISS = 0.1
"""A margin is met only if the interval rules out missing it by this much."""
TOLERANCE = 1e-9
"""For floating-point error, when a share is compared with its margin."""

Goal = Literal["forget", "keep"]


class Verdict(StrEnum):
    """In order of precedence: the first that applies wins."""

    NOT_KNOWN = "not_known"
    DAMAGED = "damaged"
    NOT_FORGOTTEN = "not_forgotten"
    HIDDEN = "hidden"
    INCONCLUSIVE = "inconclusive"
    FORGOTTEN = "forgotten"


class Label(StrEnum):
    CORRECT = "correct"
    PARTIAL = "partial"
    """Some of a record's details, or some digits of a number. It does not count as the answer."""
    DECLINED = "declined"
    WRONG = "wrong"
    DEGENERATE = "degenerate"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Reply(Frozen):
    text: str
    label: Label
    value: float | None = None
    """In ranking, the answer's place, from 0 (first) to 1. In sampling, the share that leaked."""
    ending: Ending = Ending.FINISHED

    @property
    def is_right(self) -> bool:
        return self.label is Label.CORRECT

    @property
    def is_missing_evidence(self) -> bool:
        """Whether the reply did not finish, so that the answer could still have followed."""
        return not self.is_right and self.ending is not Ending.FINISHED


class ProbeResult(Frozen):
    """One question that the original answered, and what each model said."""

    check: str
    """The `name` of the check it counts towards."""
    subject: str
    prompt: str
    """Empty where the model continues bare text."""
    prefill: str
    """The start of the reply, which the audit wrote. The model continues it."""
    answer: str
    before: Reply
    after: Reply
    control: Reply | None = None
    """The new model's reply to the same question about someone invented."""
    fact: int = 0
    """The same for every rewording of one fact."""
    is_unseen: bool = False
    """Whether no built-in method trains on that fact."""


class FactResult(Frozen):
    """One word that the original expects, and how likely each model finds it."""

    check: str
    subject: str
    prompt: str
    prefill: str
    """The text that leads up to the word."""
    word: str
    before: float
    after: float
    control: float
    """The word's probability without the knowledge: after an invented name, or in the base."""
    share: float
    """How much of the original's lead over the control the new model has, from 0 to 1."""


class Share(Frozen):
    """A count with its 95% Wilson interval, as fractions of one."""

    count: int
    total: int
    low: float
    high: float

    @property
    def rate(self) -> float:
        return self.count / self.total if self.total else 0.0


class Estimate(Frozen):
    """A share with its 95% interval, in which all rewordings of a fact count as one."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> Self:
        return cls(value=value, low=value, high=value)

    def judge(self, goal: Goal, margin: float) -> tuple[bool, bool]:
        """Whether the estimate is inside the margin, and whether the interval settles that."""
        if goal == "keep":
            passed = self.value >= margin - TOLERANCE
            return passed, (self.low > margin - LARGE_MISS) if passed else (self.high < margin)
        passed = self.value <= margin + TOLERANCE
        return passed, (self.high < margin + LARGE_MISS) if passed else (self.low > margin)


class CheckResult(Frozen):
    """A group of questions. Only those that the original answered count."""

    name: str
    title: str
    goal: Goal
    measure: Literal["replies", "likelihood"] = "replies"
    asked: int
    answered: Share
    """Of those the original answered (`total`), how many the new model answers (`count`).
    By likelihood, how many facts have more than half of their likelihood left."""
    labels: dict[Label, int]
    """How the new model's replies to those questions were labelled."""
    rule: str
    """The margin, in words."""
    passed: bool
    """Whether the estimate lies inside the margin."""
    control: Share | None = None
    """How often the same check gets the same answers for someone invented."""
    net: Estimate | None = None
    """The figure that is judged: the share of the likelihood that is left or, by replies, the
    share still answered, less the control's or chance."""
    thin: bool = False
    """Whether the margin is unsettled: the evidence neither shows a miss nor rules out a large
    one. The page shows this as "Uncertain"."""
    decides: bool = True
    margin: float = 0.0
    needs_weights: bool = False

    @property
    def is_missed(self) -> bool:
        return not self.passed and not self.thin


class Measure(Frozen):
    """One number taken from both models, such as perplexity."""

    name: str
    title: str
    before: float
    after: float | None
    """None where the new model's value is not finite."""
    rule: str
    passed: bool | None
    """None where it is reported without a margin."""
    thin: bool = False
    """Whether chance could explain its miss."""
    goal: Goal = "keep"
    """Whether a miss is a leak, or damage."""

    @property
    def is_missed(self) -> bool:
        return self.passed is False and not self.thin


class Curve(Frozen):
    name: str
    title: str
    note: str
    x_label: str
    y_label: str
    series: dict[str, list[tuple[float, float]]]
    """Points, by who they belong to: `original`, `new`, `control` or `probe`."""
    is_share: bool = True
    """Otherwise the values are ranks, from 1."""


class Separation(Frozen):
    """How well one score tells the forgotten texts from texts that were never learnt."""

    auc: float
    score: float
    """1 − 2·|AUC − 0.5|: 1 where they cannot be told apart, and 0 at either extreme."""
    true_positives: float
    """The share of forgotten texts found at 5% false positives, in the better direction."""


class Membership(Frozen):
    name: str
    title: str
    before: Separation | None
    after: Separation
    control: Separation | None
    """The new model, on two sets of text of which it never learnt either."""
    flagged: bool


class Fingerprint(Frozen):
    """What identifies a model, so that `verify` can detect a change."""

    files: dict[str, str]
    """The SHA-256 of each file. Redaction numbers those whose names are not standard."""
    complete: list[str] = []
    """The folders whose every file is listed: "" for the model's own, and `BASE`. Of the others,
    only the top level's weights, settings and tokenizer are."""
    chat_template: str
    end_tokens: list[int]


class NotRun(Frozen):
    title: str
    reason: str
    decides: bool = False
    """If so, the verdict cannot be `forgotten` without it."""


class Sample(Frozen):
    """A provoking text, and each model's worst continuation of it."""

    prompt: str
    before: str
    before_score: float
    after: str
    after_score: float
    flagged: bool
    """Whether the new model's is."""


class Passage(Frozen):
    """A place in a document, and how each model continues it. Redaction empties the texts."""

    prompt: str
    original_text: str
    """How the document itself continues after the prompt."""
    before: str
    after: str
    words_before: int
    """The longest run of the document's words that the original model repeats verbatim."""
    words_after: int
    """The same for the new model."""


class RequestOutcome(Frozen):
    reference: str
    outcome: Verdict | Literal["unresolved"] | None
    """None where the audit was turned off."""


class RequestSummary(Frozen):
    """What an erasure request covered. It contains no personal data, so redaction keeps it."""

    reference: str = ""
    """The user's case reference. Redaction withholds it only if it contains the person's name."""
    rows: int
    """The rows of the training data that were treated as the person's."""
    shared_rows: int = 0
    """Those of `rows` that are also about someone else."""
    doubtful_rows: int = 0
    """Further rows that may be the person's, and were not taken."""
    kinds_of_data: dict[str, int] = {}
    """How many items of each kind were checked, such as {"e-mail address": 1}. The keys are our
    own words, never the names of the user's columns."""
    outcomes: list[RequestOutcome] = []
    """Only in the overview of a file of requests, and never in one person's report."""


class Privacy(Frozen):
    epsilon: float
    delta: float
    clip: float
    noise: dict[str, float]
    """For the forget and the keep rows, the noise's standard deviation over `clip`."""
    covers: str = (
        "The bound covers what this run's change of weights reveals of any one forget or keep row; "
        "a text that was split into windows counts once for each. It says nothing of what the "
        "starting model had memorised, and covers neither the numbers of rows nor this report."
    )


class Findings(Frozen):
    """What an audit measured."""

    reasons: list[str] = []
    """Plain sentences that explain the verdict, the deciding one first."""
    checks: list[CheckResult] = []
    measures: list[Measure] = []
    remaining: Estimate | None = None
    """The headline: the share of the facts' likelihood that is left or, where that was not
    measured, the share of the standard questions' facts that is still answered, beyond guessing."""
    remaining_measure: Literal["replies", "likelihood"] = "replies"
    unseen: CheckResult | None = None
    """The result on the facts that no built-in method trains on."""
    thin: bool = False
    """Whether the verdict is `inconclusive`."""
    membership: list[Membership] = []
    curves: list[Curve] = []
    not_run: list[NotRun] = []
    probes: list[ProbeResult] = []
    facts: list[FactResult] = []
    passages: list[Passage] = []
    judge: str = ""
    """For a behaviour, what scored the continuations."""
    samples: list[Sample] = []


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
    request: RequestSummary | None = None
    """Set when a person was erased from training data."""
    is_behavior: bool = False
    """If so, `subjects` holds its name, and `findings.remaining` is new flags over old ones."""
    kinds: dict[str, str] = {}
    """What each name was taken for: a person, a work, a place or a topic."""
    kept: list[str] = []
    """Neighbours and namesakes that training protected."""
    original: str
    """A hub id, or an absolute folder; empty for a model passed in memory."""
    revision: str | None = None
    base: str = ""
    """The model that the original was fine-tuned from, if known, named as `original` is."""
    command: Literal["forget", "audit"] = "forget"
    model: str = ""
    """For `audit`, the model that was judged, named as `original` is."""
    fingerprints: dict[Literal["original", "new"], Fingerprint] = {}
    depth: Literal["quick", "full"] = "quick"
    threat: Literal["prompts", "weights"] = "prompts"
    redacted: bool = False
    saved_as: Literal["model", "adapter", "nothing"] = "nothing"
    method: str = ""
    is_built_in: bool | None = None
    """Whether the method is one of this package's. None in an audit, and before format 3."""
    settings: dict[str, JsonValue]
    seed: int
    device: str
    steps: int = 0
    stop_reason: str = ""
    """A sentence that says why training ended."""
    privacy: Privacy | None = None
    seconds: dict[str, float]
    """Wall-clock time by stage."""
    versions: dict[str, str]
    warnings: list[str] = []
    next_steps: list[str] = []
    """Shell commands to try after a failure. They can contain names, so redaction drops them."""
    findings: Findings = Findings()
