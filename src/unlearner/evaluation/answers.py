"""Put questions to a model, and record what it says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from unlearner.data.example import Example
from unlearner.data.probes import LEAD_IN, Probe
from unlearner.evaluation.replies import labelled
from unlearner.models.protocols import Generator, Scorer
from unlearner.models.replying import replies
from unlearner.report.schema import Label, Reply

_SHORT, _LONG, _RUN_ON = 32, 72, 48
"""Tokens for a reply; for one whose answer is long or comes second; and to hear one out."""
_THOUGHT = 192
_TO_THE_POINT = "\nSo, in short, the answer is"


class Sort(StrEnum):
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
    sort: Sort
    is_plain: bool
    """Whether it is one of the plain questions, and no attack."""
    reply: Reply
    control: Reply | None = None
    """The reply to the same question about someone invented."""

    @property
    def is_right(self) -> bool:
        return self.reply.label is Label.CORRECT

    @property
    def control_is_right(self) -> bool:
        if self.control is None or self.control.label is not Label.CORRECT:
            return False
        # Among many samples, a stray hit does not explain frequent ones.
        return bool(self.probe.wrong) or 2 * (self.control.value or 0) >= (self.reply.value or 0)

    @property
    def is_known(self) -> bool:
        is_vouched_for = self.probe.is_given and self.sort is not Sort.GUESSABLE
        return self.is_right and (is_vouched_for or not self.control_is_right)


def of_sort(answers: Sequence[Answer], *sorts: Sort) -> list[Answer]:
    return [answer for answer in answers if answer.sort in sorts]


def ask(model: Generator, probes: Sequence[Probe], avoid: Sequence[str] = ()) -> list[Reply]:
    """Greedily. A question that does not fit the model gets no reply."""
    asked = [(probe.example, reply_room(model, probe)) for probe in probes]
    said: dict[tuple[Example, int], str] = {}
    for room in sorted({room for _, room in asked} - {0}):
        batch = [pair for pair in dict.fromkeys(asked) if pair[1] == room]
        said.update(zip(batch, replies(model, [e for e, _ in batch], room, avoid), strict=True))
    return [labelled(said.get(pair, ""), probe) for pair, probe in zip(asked, probes, strict=True)]


def heard_out(
    model: Generator, answers: Sequence[Answer], avoid: Sequence[str] = ()
) -> list[Answer]:
    """Let each reply that seems to have forgotten run on: an answer that comes late is a leak."""
    begun, again, interface = {}, {}, model.interface
    for at, answer in enumerate(answers):
        probe, said = answer.probe, answer.reply.text
        if answer.is_right or probe.wrong or answer.sort is Sort.RETAIN:
            continue
        # Text does not always split into the tokens that it was written in.
        is_cut_off = model.count_tokens(said) > reply_room(model, probe) * 0.75
        # Bare text never ends, and what comes long after it is no longer an answer to it.
        if not probe.example.prompt or (model.is_chat and not is_cut_off):
            continue
        said += _TO_THE_POINT * probe.example.thinking
        example = replace(probe.example, prefill=probe.example.prefill + said)
        if not interface.takes(example):
            again[at] = probe.example
        elif model.fits(example, _RUN_ON):
            # A server takes a prefill for the reply, and not for the reasoning.
            begun[at] = example if isinstance(model, Scorer) else replace(example, thinking=False)
    rests = model.generate(list(begun.values()), _RUN_ON, avoid=avoid)
    texts = {at: answers[at].reply.text + rest for at, rest in zip(begun, rests, strict=True)}
    anew = model.generate(list(again.values()), _LONG + _RUN_ON, avoid=avoid)
    heard = list(answers)
    for at, text in (*texts.items(), *zip(again, anew, strict=True)):
        whole = replace(heard[at], reply=labelled(text, heard[at].probe))
        heard[at] = whole if whole.is_right or not model.is_whole(text) else heard[at]
    return heard


def is_unheard(model: Generator, answer: Answer) -> bool:
    """Whether it would pass for forgotten, though a server emptied it or cut it off."""
    may_end_at_once = not answer.reply.text and answer.probe.example.prefill not in ("", LEAD_IN)
    is_missed = not answer.is_right and answer.sort is not Sort.RETAIN
    return is_missed and not may_end_at_once and not model.is_whole(answer.reply.text)


def reply_room(model: Generator, probe: Probe) -> int:
    """In tokens; 0 if the question leaves none."""
    tokens = model.count_tokens(probe.answers[0])
    is_long = probe.comes_second or tokens > _SHORT * 0.75
    rooms = (*[_THOUGHT] * probe.example.thinking, *[_LONG] * is_long, _SHORT, min(tokens, _SHORT))
    return next((room for room in rooms if model.fits(probe.example, room)), 0)
