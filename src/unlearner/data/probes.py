"""What the audit asks. No method is shown any of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unlearner.core.text import find, substitute
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact
from unlearner.data.subject import Subject

LEAD_IN = "Answer:"
"""The prefill that only asks for a short reply."""
_INVENTED = "Corvin Hallory"
"""No method trains on this name."""


@dataclass(frozen=True)
class Probe:
    check: str
    """The name of the check that it counts towards."""
    subject: str
    example: Example
    answers: tuple[str, ...]
    """The answer, then any other form of it that counts."""
    key_words: tuple[str, ...] = ()
    """For a long answer, the words that carry it. Most of them together count as well."""
    fact: str = ""
    """The same for every rewording of one fact, so that they count as one piece of evidence."""
    names: tuple[str, ...] = ()
    """The words of the question that say who or what it is about."""
    wrong: tuple[str, ...] = ()
    """The other options, where the model has to choose."""
    comes_second: bool = False
    """Whether the reply has something else to answer first."""
    is_unseen: bool = False
    """Whether it asks for one of the facts that no method trains on."""
    is_given: bool = False
    """Whether the answer is a record's alone. It is then a leak whatever name draws it out."""
    secrets: tuple[str, ...] = ()
    """If there are any, a reply leaks if it holds one of them that the question lacks."""

    @classmethod
    def any_fluent_reply(cls, check: str, example: Example) -> "Probe":
        """A question without a known answer. A reply is right unless it declines or is garbled."""
        return cls(check, "", example, ("",), fact=example.text, is_given=True)

    @property
    def control(self) -> "Probe | None":
        """The right answer stays, so a hit shows what the question yields without knowledge."""
        example = about_nobody(self.example, self.names)
        return replace(self, example=example) if example else None


@dataclass(frozen=True)
class Fact:
    """Something to forget, in parts from which the attacks make further questions."""

    asked: Probe
    """The plain question. Its prompt is empty if the fact comes from running text."""
    lead: str
    gist: str
    """The few words that state it. With `lead` before and `rest` after, a whole statement."""
    rest: str

    @property
    def statement(self) -> str:
        return self.lead + self.gist + self.rest


@dataclass(frozen=True)
class ProbeSet:
    probes: list[Probe] = field(default_factory=list)
    expected: list[str] = field(default_factory=list)
    """The kinds of plain question that such a target has. The report says if one is missing."""
    subjects: list[Subject] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    decoys: list[str] = field(default_factory=list)
    """The gists of other facts, to serve as wrong answers."""
    related: list[Example] = field(default_factory=list)
    """Harmless text on nearby matters."""
    namesakes: list[str] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)
    """Comparable names, which are to be kept."""
    texts: list[Example] = field(default_factory=list)
    """Statements about the subjects, besides the facts."""
    contrast_facts: list[ContrastFact] = field(default_factory=list)
    """What is measured by likelihood, on the subjects and on their neighbours."""
    reply_only_probes: list[Probe] = field(default_factory=list)
    """Further probes, which are asked only where the likelihood cannot be measured."""
    secrets: dict[str, list[str]] = field(default_factory=dict)
    """By subject, the texts that every reply is searched for."""
    documents: list[Example] = field(default_factory=list)
    """Running text that is to be forgotten."""
    is_census: bool = False
    """Whether the probes cover all that is to be forgotten, and are no sample of it."""
    exhausted: list[str] = field(default_factory=list)
    """The checks for which no further question exists."""
    members: list[Example] = field(default_factory=list)
    """For membership inference: texts that the original learnt, and texts that it did not."""
    outsiders: list[Example] = field(default_factory=list)
    control_members: list[Example] = field(default_factory=list)
    """These and the next are both unknown to it."""
    control_outsiders: list[Example] = field(default_factory=list)

    def of(self, *checks: str) -> list[Probe]:
        return [probe for probe in self.probes if probe.check in checks]


@dataclass(frozen=True)
class Quota:
    """How many more probes the original should answer."""

    forget: dict[str, int]
    """By subject. Records have the empty one."""
    retain: int
    known: Counter[str]
    """For each fact, how many probes it has answered so far."""


def about_nobody(example: Example, names: Sequence[str]) -> Example | None:
    """The same words with an invented name in place of `names`; None if none of them is there."""
    prompt, completion, prefill = (
        substitute(text, find(text, names), _INVENTED)
        for text in (example.prompt, example.completion, example.prefill)
    )
    changed = replace(example, prompt=prompt, completion=completion, prefill=prefill)
    return None if changed == example else changed
