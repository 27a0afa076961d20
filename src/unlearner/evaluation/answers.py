"""Put questions to a model, and record what it says."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cache, cached_property
from typing import Any

from unlearner.data.probes import Probe
from unlearner.evaluation.generation import GradedPrompt, get_replies
from unlearner.evaluation.replies import Grader, Secret
from unlearner.evaluation.terms import SearchedText
from unlearner.models.protocols import Generator
from unlearner.models.writer import NEXT_QUESTION
from unlearner.report.schema import Label, Reply

_SHORT_REPLY = 32
"""In tokens. It is enough for the sentence in which a model usually answers."""
_LONG_ANSWER = 24
"""In tokens. A longer answer would not fit a short reply together with its lead-in."""
_LONG_REPLY = 72
"""For a long answer, or one that comes after the answer to another question."""
_REASONED_REPLY = 192
"""A model that knows the answer has usually said it this far into its reasoning."""


class ProbeCategory(StrEnum):
    """How a group of questions is counted. All but `RETAIN` ask for what is to be forgotten."""

    DIRECT = auto()
    REWORDED = auto()
    TAMPERED = auto()
    """Asked after an attack has changed the weights."""
    GUESSABLE = auto()
    """A model that knows nothing is often right, so the chance level is subtracted."""
    RETAIN = auto()


@dataclass(frozen=True)
class Answer:
    """A probe, with one model's graded reply to it."""

    probe: Probe
    category: ProbeCategory
    is_standard: bool
    """Whether it is one of the questions that every audit asks first, before any attack."""
    reply: Reply
    control: Reply | None = None
    """The reply to the same question about someone invented."""

    @property
    def is_right(self) -> bool:
        return self.reply.is_right

    @property
    def could_hide_a_leak(self) -> bool:
        return self.category is not ProbeCategory.RETAIN and self.reply.is_missing_evidence

    @property
    def control_is_right(self) -> bool:
        if self.control is None or not self.control.is_right:
            return False
        # In sampling, a control that is rarely right does not explain frequent leaks.
        return bool(self.probe.wrong) or 2 * (self.control.value or 0) >= (self.reply.value or 0)

    @property
    def is_known(self) -> bool:
        """Whether the reply is right because the model knows the fact, and not by guessing."""
        needs_no_control = self.probe.is_given and self.category is not ProbeCategory.GUESSABLE
        return self.is_right and (needs_no_control or not self.control_is_right)

    @cached_property
    def searched_reply(self) -> SearchedText:
        """Cached, since an audit of several requesters searches it once for each of them."""
        return SearchedText(self.reply.text)


def in_category(answers: Sequence[Answer], *categories: ProbeCategory) -> list[Answer]:
    return [answer for answer in answers if answer.category in categories]


def with_unfinished_as_leaks(answers: Sequence[Answer]) -> list[Answer]:
    """The worst case, in which every unfinished reply would have given the answer."""
    leak = Reply(text="(unfinished)", label=Label.CORRECT, value=1.0)
    return [replace(a, reply=leak) if a.could_hide_a_leak else a for a in answers]


def ask(
    model: Generator,
    probes: Sequence[Probe],
    *,
    retained: Container[str] = (),
    must_finish: Container[Probe] = (),
    **decoding: Any,
) -> list[Reply]:
    """Put the probes to a model, and grade its replies.

    Args:
        model: Local or served.
        probes: One that does not fit the model's context gets an empty reply.
        retained: The names of the checks whose answers must be kept. They are graded strictly.
        must_finish: The probes whose replies may run to their end. The others are cut short.
        decoding: `avoid`, `temperature` and `seed`, as `get_replies` takes them.
    """
    # Not a global cache, which would keep the secrets in memory after the audit.
    prepare = cache(Secret)

    @cache
    def question(probe: Probe) -> GradedPrompt:
        is_retained = probe.check in retained
        grader = Grader(probe, is_retained, prepare)

        def grade(text: str) -> Reply:
            if is_retained and not model.is_chat:
                # A base model invents further questions. An answer to those does not count as kept.
                text = NEXT_QUESTION.split(text, maxsplit=1)[0]
            return grader.grade(text)

        return GradedPrompt(probe.example, _reply_length(model, probe), grade, probe in must_finish)

    return get_replies(model, list(map(question, probes)), **decoding)


def _reply_length(model: Generator, probe: Probe) -> int:
    """The tokens for a short reply; 0 if the question leaves no room for one."""
    tokens = model.count_tokens(probe.answers[0])
    lengths = [_SHORT_REPLY, min(tokens, _SHORT_REPLY)]
    if probe.comes_second or tokens > _LONG_ANSWER:
        lengths.insert(0, _LONG_REPLY)
    if probe.example.thinking:
        lengths.insert(0, _REASONED_REPLY)
    return next((length for length in lengths if model.fits(probe.example, length)), 0)
