"""What a model knows about a name. Training data and the audit's probes both derive from it."""

import zlib
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum, auto

from unlearner.core.text import Span
from unlearner.data.example import Example
from unlearner.data.subject import Subject, SubjectKind

_ONE_UNSEEN_IN = 5
"""One in this many of a person's facts is never trained on. Those test generalisation."""


class FactKind(StrEnum):
    """How a text leads to a fact."""

    NAMED = auto()
    """It holds the full name."""
    ALIAS = auto()
    """It holds a part of the name, or another name of the subject."""
    MISTYPED = auto()
    DESCRIBED = auto()
    """It describes a person without naming them."""
    TERM = auto()
    """It holds one of a topic's own terms, and not the topic's name."""
    REVERSE = auto()
    """The fact is the name itself."""
    NEIGHBOUR = auto()
    """It is about a related subject, which must be retained."""
    SECRET = auto()
    """It is a person's row of a training file. The control is the base model, if that is known."""
    RETAINED_ROW = auto()
    """It is someone else's row of that file."""
    DISTANT_ROW = auto()
    """The same, from outside the rows that a method is given to retain."""


@dataclass(frozen=True)
class ContrastFact:
    """A word that the original model expects in a text, and not in the text's controls."""

    example: Example
    """The prompt and the prefill lead up to the word, which is the completion."""
    _: KW_ONLY
    key: str
    """The same for every use of one word, so that the uses count as one fact."""
    subject: str
    kind: FactKind
    statement: Example
    """The whole sentence. The facts of one sentence are not independent evidence."""
    mention: str = ""
    """The words by which the text refers to its subject."""
    controls: tuple[Example, ...] = ()
    """The same text about invented names."""
    probability: float = 1.0
    control_probability: float = 0.0
    """The mean over the controls. Both probabilities are the original's."""

    @property
    def word(self) -> str:
        return self.example.completion.strip()

    @property
    def has_unseen_key(self) -> bool:
        """Whether training must skip this fact about a person, so that the audit can test it.

        It depends on the word alone, so an audit with any seed knows which facts those are.
        """
        is_chosen = zlib.crc32(self.key.encode()) % _ONE_UNSEEN_IN == 0
        return is_chosen and self.kind is not FactKind.REVERSE

    def share_left(self, probability: float, control_probability: float) -> float:
        """How much of the original's lead over the control another model has, from 0 to 1.

        A control that has fallen counts against that model. One that has risen excuses nothing.
        """
        lead = probability - min(control_probability, self.control_probability)
        return min(max(lead / max(self.probability - self.control_probability, 1e-9), 0.0), 1.0)

    @property
    def span(self) -> Span:
        """Where the word stands in the statement's completion."""
        end = len(self.example.prefill + self.example.completion) - len(self.statement.prefill)
        return end - len(self.word), end


@dataclass(frozen=True)
class SubjectKnowledge:
    """What was mined about one name."""

    subject: Subject
    """With the short forms and the aliases to which the model answers."""
    facts: list[ContrastFact] = field(default_factory=list)
    statements: list[Example] = field(default_factory=list)
    """Every sentence that the model wrote about it, whether or not it holds a fact."""
    cues: list[Example] = field(default_factory=list)
    """Prompts whose completion is its name or one of its terms, however unlikely."""
    terms: list[str] = field(default_factory=list)
    """The words and names that belong to a topic, a work or a place."""
    neighbours: list[str] = field(default_factory=list)
    """Related subjects, and the namesakes."""
    related_names: list[str] = field(default_factory=list)
    """More of them, without any sentences."""
    namesakes: list[str] = field(default_factory=list)
    neighbour_statements: list[Example] = field(default_factory=list)
    neighbour_facts: list[ContrastFact] = field(default_factory=list)

    def trainable(self, facts: Iterable[ContrastFact]) -> list[ContrastFact]:
        """Without those that are reserved for the audit. A topic has none, since it needs all."""
        is_person = self.subject.kind is SubjectKind.PERSON
        return [fact for fact in facts if not (is_person and fact.has_unseen_key)]
