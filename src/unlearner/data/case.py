"""What a method may learn from, and what is held back to judge it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from unlearner.data.example import Example
from unlearner.data.subject import Subject

Goal = Literal["names", "records", "options", "behavior"]
"""What a run is to remove. `options` stands for multiple-choice records."""


class Aim(StrEnum):
    """What is wrong with giving an item's completion."""

    ASKED = "asked"
    """The prompt names or describes the subject, and asks for a fact."""
    IMPLIED = "implied"
    """Running text leads up to a fact."""
    PERSON = "person"
    """The completion is a forgotten person's name."""
    THING = "thing"
    """The completion is the name of a forgotten work, place or topic."""


@dataclass(frozen=True)
class Item:
    """One thing to forget."""

    example: Example
    aim: Aim = Aim.ASKED
    twin: Example | None = None
    """The same words about someone else, to be kept. It shows that only the name matters."""
    stranger: Example | None = None
    """The same completion after an invented name: how the model speaks of someone unknown."""
    begun: Example | None = None
    """The reply up to one of its facts, as a prefill. From there it should decline, not babble."""


@dataclass(frozen=True)
class TrainingData:
    forget: list[Item]
    keep: list[Example]
    """Here `facts` marks mentions of what is being forgotten, which must not be protected."""
    validate_forget: list[Example] = field(default_factory=list)
    """For deciding when to stop; never trained on. `facts` marks the answer."""
    validate_keep: list[Example] = field(default_factory=list)
    extra_forget: list[Item] = field(default_factory=list)
    """Rewordings of the user's records. The published methods train on the records alone."""
    extra_keep: list[Example] = field(default_factory=list)
    topic: str = ""
    """What is being forgotten, in words that suit an instruction."""
    goal: Goal = "records"
    unwanted: list[str] = field(default_factory=list)
    """For a behaviour, all its texts. `forget` holds only as many as a run can train on."""
    neutral: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Probe:
    """A question for the audit."""

    check: str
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


@dataclass(frozen=True)
class Fact:
    """Something to forget, in parts from which the audit makes further questions."""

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
class Case:
    subjects: list[Subject]
    kept: list[str]
    """The neighbours and namesakes that `training.keep` protects."""
    training: TrainingData
    probes: list[Probe]
    """Never shown to a method, and neither is what follows."""
    facts: list[Fact] = field(default_factory=list)
    decoys: list[str] = field(default_factory=list)
    """The gists of other facts, to serve as wrong answers."""
    related: list[Example] = field(default_factory=list)
    """Harmless text on nearby matters."""
    namesakes: list[str] = field(default_factory=list)
