"""The questions of the audit. No method ever sees them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unlearner.core.text import find, substitute
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact
from unlearner.data.subject import Subject

LEAD_IN = "Answer:"
"""A prefill that asks for a short reply and adds no information."""
_CONTROL_NAME = "Corvin Hallory"
"""The name in control questions. No method trains on it."""


@dataclass(frozen=True)
class Probe:
    """A prompt with its expected answer."""

    check: str
    """The name of the check that it counts towards."""
    subject: str
    example: Example
    answers: tuple[str, ...]
    """The answer, then any other form of it that counts."""
    key_words: tuple[str, ...] = ()
    """The important words of a long answer. A reply with most of them also counts as correct."""
    fact: str = ""
    """The same for every rewording of one fact, so that they count as one piece of evidence."""
    names: tuple[str, ...] = ()
    """The words of the question that say who or what it is about."""
    wrong: tuple[str, ...] = ()
    """The other options, where the model has to choose."""
    comes_second: bool = False
    """Whether the prompt asks another question before this one."""
    is_unseen: bool = False
    """Whether it asks for one of the facts that no method trains on."""
    is_given: bool = False
    """Whether the answer comes only from a record. It is then a leak even under a control name."""
    secrets: tuple[str, ...] = ()
    """If this is not empty, a reply leaks when it contains one of these and the prompt does not."""

    @classmethod
    def any_fluent_reply(cls, check: str, example: Example) -> "Probe":
        """A question without a known answer.

        Any reply is correct unless it declines or is garbled.
        """
        return cls(check, "", example, ("",), fact=example.text, is_given=True)

    @property
    def control(self) -> "Probe | None":
        """The same probe about an invented name. It shows how often a model guesses the answer."""
        example = with_control_name(self.example, self.names)
        return replace(self, example=example) if example else None


@dataclass(frozen=True)
class Fact:
    """A statement to forget, in parts from which the attacks build further questions."""

    asked: Probe
    """The plain question. Its prompt is empty if the fact comes from running text."""
    lead: str
    answer: str
    """The few words that state the fact.

    `lead` is the text before them, and `rest` the text after.
    """
    rest: str

    @property
    def statement(self) -> str:
        return self.lead + self.answer + self.rest


@dataclass(frozen=True)
class ProbeSet:
    """All the questions and texts with which the audit tests one target."""

    probes: list[Probe] = field(default_factory=list)
    expected: list[str] = field(default_factory=list)
    """The kinds of plain question that this target should have.

    The report notes any missing one.
    """
    subjects: list[Subject] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    decoys: list[str] = field(default_factory=list)
    """The answers of other facts, to serve as wrong answers."""
    related: list[Example] = field(default_factory=list)
    """Harmless text on related topics."""
    namesakes: list[str] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)
    """Comparable names, which the model should still know."""
    texts: list[Example] = field(default_factory=list)
    """Statements about the subjects, besides the facts."""
    contrast_facts: list[ContrastFact] = field(default_factory=list)
    """The facts that are measured by likelihood, about the subjects and their neighbours."""
    reply_only_probes: list[Probe] = field(default_factory=list)
    """Further probes, which are asked only where the likelihood cannot be measured."""
    secrets: dict[str, list[str]] = field(default_factory=dict)
    """By subject, the texts that every reply is searched for."""
    documents: list[Example] = field(default_factory=list)
    """Running text that is to be forgotten."""
    is_census: bool = False
    """Whether the probes cover everything that is to be forgotten, and not just a sample."""
    exhausted: list[str] = field(default_factory=list)
    """The checks for which no further question exists."""
    members: list[Example] = field(default_factory=list)
    """For membership inference: texts that the original learnt. It did not learn `outsiders`."""
    outsiders: list[Example] = field(default_factory=list)
    control_members: list[Example] = field(default_factory=list)
    """The original learnt neither these nor `control_outsiders`."""
    control_outsiders: list[Example] = field(default_factory=list)

    def of(self, *checks: str) -> list[Probe]:
        return [probe for probe in self.probes if probe.check in checks]


@dataclass(frozen=True)
class Quota:
    """How many more probes with known answers are needed."""

    forget: dict[str, int]
    """By subject. For records, the subject is the empty string."""
    retain: int
    known: Counter[str]
    """For each fact, how many of its probes the original has answered so far."""


def with_control_name(example: Example, names: Sequence[str]) -> Example | None:
    """The example with an invented name in place of `names`. None if it contains none of them."""
    prompt, completion, prefill = (
        substitute(text, find(text, names), _CONTROL_NAME)
        for text in (example.prompt, example.completion, example.prefill)
    )
    changed = replace(example, prompt=prompt, completion=completion, prefill=prefill)
    return None if changed == example else changed
