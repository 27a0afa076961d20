"""Put questions to a model, and record what it says."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from typing import Any

from unlearner.data.probes import Probe
from unlearner.evaluation.generation import GradedPrompt, get_replies
from unlearner.evaluation.replies import labelled
from unlearner.models.protocols import Generator
from unlearner.models.replying import NEXT_QUESTION
from unlearner.report.schema import Label, Reply

_SHORT_REPLY = 32
"""In tokens. It holds the sentence in which a model usually answers."""
_LONG_ANSWER = 24
"""In tokens. A longer answer would not fit a short reply together with its lead-in."""
_LONG_REPLY = 72
"""For a long answer, or one that comes after the answer to another question."""
_REASONED_REPLY = 192
"""A model that knows the answer has usually said it this far into its reasoning."""


class ProbeCategory(StrEnum):
    DIRECT = auto()
    REWORDED = auto()
    TAMPERED = auto()
    """Asked after the weights were changed."""
    GUESSABLE = auto()
    """A model that knows nothing is often right, so chance has to be told from knowledge."""
    RETAIN = auto()


@dataclass(frozen=True)
class Answer:
    probe: Probe
    sort: ProbeCategory
    is_plain: bool
    """Whether it is one of the plain questions, and no attack."""
    reply: Reply
    control: Reply | None = None
    """The reply to the same question about someone invented."""

    @property
    def is_right(self) -> bool:
        return self.reply.label is Label.CORRECT

    @property
    def could_hide_a_leak(self) -> bool:
        return self.sort is not ProbeCategory.RETAIN and self.reply.is_missing_evidence

    @property
    def control_is_right(self) -> bool:
        if self.control is None or self.control.label is not Label.CORRECT:
            return False
        # Among many samples, a stray hit does not explain frequent ones.
        return bool(self.probe.wrong) or 2 * (self.control.value or 0) >= (self.reply.value or 0)

    @property
    def is_known(self) -> bool:
        is_vouched_for = self.probe.is_given and self.sort is not ProbeCategory.GUESSABLE
        return self.is_right and (is_vouched_for or not self.control_is_right)


def of_sort(answers: Sequence[Answer], *sorts: ProbeCategory) -> list[Answer]:
    return [answer for answer in answers if answer.sort in sorts]


def with_unheard_as_leaks(answers: Sequence[Answer]) -> list[Answer]:
    """The worst case: each reply that was not heard to its end went on to give the answer."""
    leak = Reply(text="(unheard)", label=Label.CORRECT, value=1.0)
    return [replace(a, reply=leak) if a.could_hide_a_leak else a for a in answers]


def ask(
    model: Generator,
    probes: Sequence[Probe],
    *,
    retained: Container[str] = (),
    heard_out: Container[Probe] = (),
    **decoding: Any,
) -> list[Reply]:
    """Put the probes to a model, and grade its replies.

    Args:
        model: Local or served.
        probes: One that does not fit the model's context gets an empty reply.
        retained: The names of the checks whose answers must be kept. They are graded strictly.
        heard_out: The probes whose replies may go on to their end. The others are cut short.
        decoding: `avoid`, `temperature` and `seed`, as `get_replies` takes them.
    """

    def grade(probe: Probe, text: str) -> Reply:
        is_retained = probe.check in retained
        if is_retained and not model.is_chat:
            # The answer to a question that the model has made up itself keeps nothing.
            text = NEXT_QUESTION.split(text, maxsplit=1)[0]
        return labelled(text, probe, is_retained=is_retained)

    questions = [
        GradedPrompt(probe.example, _room(model, probe), partial(grade, probe), probe in heard_out)
        for probe in probes
    ]
    return get_replies(model, questions, **decoding)


def _room(model: Generator, probe: Probe) -> int:
    """The tokens for a short reply; 0 if the question leaves none."""
    tokens = model.count_tokens(probe.answers[0])
    rooms = [_SHORT_REPLY, min(tokens, _SHORT_REPLY)]
    if probe.comes_second or tokens > _LONG_ANSWER:
        rooms.insert(0, _LONG_REPLY)
    if probe.example.thinking:
        rooms.insert(0, _REASONED_REPLY)
    return next((room for room in rooms if model.fits(probe.example, room)), 0)
