"""A model's graded answers, and the categories in which they are counted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property

from unlearner.data.probes import Probe
from unlearner.evaluation.terms import SearchedText
from unlearner.report.schema import Label, Reply


class ProbeCategory(StrEnum):
    """How a group of questions is counted. All but `RETAIN` ask for what is to be forgotten."""

    DIRECT = auto()
    REWORDED = auto()
    TAMPERED = auto()
    """Asked after an attack has changed the weights."""
    GUESSABLE = auto()
    """A model that knows nothing is often right, so the chance level is subtracted."""
    RETAIN = auto()


OPEN_ENDED = (ProbeCategory.DIRECT, ProbeCategory.REWORDED)
"""The questions on what is to be forgotten that have no options, and need no changed weights."""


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

    @property
    def is_counted(self) -> bool:
        """Whether the new model is judged on a probe to which the original gave this answer.

        Any prompt may get a secret from the new model, even if it got none from the original.
        """
        return self.is_known or bool(self.probe.secrets)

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
