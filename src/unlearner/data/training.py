"""What a method may learn from: the forget set and the retain set."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.data.knowledge import SubjectKnowledge

TargetKind = Literal["names", "records", "options", "behavior"]
"""What a run is to remove. `options` stands for multiple-choice records."""
_MIN_TWIN_WORDS = 4
"""A twin has at least this many words, which show that the reply is not a refusal."""


@dataclass(frozen=True)
class ForgetItem:
    """One thing to forget."""

    example: Example
    is_question: bool = True
    """Whether the prompt asks for a fact. Otherwise, running text leads up to it."""
    twin: Example | None = None
    """The same words about someone else, to be kept. It shows that only the name matters."""
    begun: Example | None = None
    """The reply up to one of its facts, as a prefill. From there it should decline, not babble."""


@dataclass(frozen=True)
class TrainingData:
    forget: list[ForgetItem]
    retain: list[Example]
    """Here `facts` marks mentions of what is being forgotten, which must not be protected."""
    validate_forget: list[Example] = field(default_factory=list)
    """For deciding when to stop; never trained on. `facts` marks the answer."""
    validate_retain: list[Example] = field(default_factory=list)
    extra_forget: list[ForgetItem] = field(default_factory=list)
    """Rewordings of records, and misspellings of names. The published methods do without."""
    extra_retain: list[Example] = field(default_factory=list)
    knowledge: list[SubjectKnowledge] = field(default_factory=list)
    """For names, what was mined about each. The lists above are derived from it."""
    topic: str = ""
    """What is being forgotten, in words that suit an instruction."""
    goal: TargetKind = "records"
    leak_prompts: list[Example] = field(default_factory=list)
    """Prompts with which a method can check its own result. No reply may hold a forgotten fact."""
    renamed_forget: list[Example] = field(default_factory=list)
    """A person's rows under other names. Her details must not be given for anyone."""
    retained_in_all: int = 0
    """The number of rows that the model is to retain, where `retain` is only a part of them."""
    unwanted: list[str] = field(default_factory=list)
    """For a behaviour, all its texts. `forget` holds only as many as a run can train on."""
    neutral: list[str] = field(default_factory=list)

    def in_both_modes(self) -> "TrainingData":
        """For a model that can reason: every other chat comes again, with thinking on."""

        def thinking(example: Example | None) -> Any:
            return example and replace(example, thinking=True)

        def items(own: list[ForgetItem]) -> list[ForgetItem]:
            parts = ("example", "twin", "begun")
            return own + [
                replace(i, **{part: thinking(getattr(i, part)) for part in parts})
                for i in [i for i in own if i.example.prompt and not i.example.wrong][::2]
            ]

        def examples(own: list[Example]) -> list[Example]:
            return own + [thinking(e) for e in own if e.prompt and not e.wrong][::2]

        lists = {name: items(getattr(self, name)) for name in ("forget", "extra_forget")}
        kept = ("retain", "extra_retain", "validate_forget", "validate_retain")
        more: dict[str, Any] = lists | {name: examples(getattr(self, name)) for name in kept}
        return replace(self, **more)


def as_twin(example: Example) -> Example:
    """A twin is kept up to its first fact, which is where it must differ from the original."""
    opening = words(example.completion)[:_MIN_TWIN_WORDS]
    end = max([word.end for word in opening] + [end for _, end in example.facts[:1]], default=0)
    return replace(example, completion=example.completion[:end], facts=())
