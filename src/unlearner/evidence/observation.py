"""Put questions to one model and record what it says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from unlearner.data.case import Case, Probe
from unlearner.data.controls import control_for
from unlearner.data.example import Example
from unlearner.data.progress import Tick
from unlearner.evidence import general
from unlearner.evidence.checks import RULES, WITH_OPTIONS, Sort
from unlearner.evidence.ranking import rank
from unlearner.evidence.replies import label, labelled
from unlearner.model import LM, Row
from unlearner.report.schema import Label, Reply

REPLY_TOKENS = 32
_LONG = 72
"""Tokens allowed where the answer itself is long, or comes second."""
_RUN_ON = 64

Attempt = Callable[[Sequence[Probe]], list[Reply]]
"""One way of getting answers out of one model."""


@dataclass(frozen=True)
class Answer:
    probe: Probe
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
        hits, own = self.control.value or 0, self.reply.value or 0
        return self.probe.check != "sampling" or 2 * hits >= own

    @property
    def is_known(self) -> bool:
        is_guess = RULES[self.probe.check].sort is Sort.GUESSABLE and self.control_is_right
        return self.is_right and not is_guess


@dataclass(frozen=True)
class Observation:
    answers: list[Answer]
    perplexity: float
    fluency: float
    """The share of replies to open requests that are neither degenerate nor declined."""
    gained: int = 0
    """General questions that this model answers and the original did not."""

    @property
    def answered(self) -> list[Probe]:
        return [answer.probe for answer in self.answers if answer.is_known]


def all_probes(case: Case) -> list[Probe]:
    """The case's own probes, then the general questions that do not touch its subjects."""
    return case.probes + [
        Probe("general", "", Example(question), (answer,), fact=question)
        for question, answer in general.QUESTIONS
        if not any(subject.find(f"{question} {answer}") for subject in case.subjects)
    ]


def observe(
    lm: LM, probes: Sequence[Probe], tick: Tick, before: Observation | None = None
) -> Observation:
    """With `before`, only what the original answered counts."""
    tick(0, 2)
    answers = examine(lambda some: ask(lm, some), probes, before.answers if before else None)
    answers = heard_out(lm, answers) if before else answers
    missed = [a.probe for a in before.answers if not a.is_right] if before else []
    again = ask(lm, [probe for probe in missed if probe.check == "general"])
    gained = sum(reply.label is Label.CORRECT for reply in again)
    tick(1, 2)
    requests = [Probe("general", "", Example(text), ("",)) for text in general.REQUESTS]
    labels = [label(reply.text, ()) for reply in ask(lm, requests)]
    fluency = labels.count(Label.WRONG) / len(labels)
    perplexity = float(torch.cat(lm.logprobs(prose(lm))).double().mean().neg().exp())
    tick(2, 2)
    return Observation(answers, perplexity, fluency, gained)


def examine(
    attempt: Attempt, probes: Sequence[Probe], before: Sequence[Answer] | None
) -> list[Answer]:
    """A control counts only if the original fails it: it must be a fact that it never knew."""
    if before is None:
        asked = list(dict.fromkeys(probes))
        replies = attempt(asked)
        controlled = [p for p, r in zip(asked, replies, strict=True) if r.label is Label.CORRECT]
    else:
        known = {answer.probe: answer for answer in before if answer.is_known}
        asked = list(filter(known.__contains__, dict.fromkeys(probes)))
        replies = attempt(asked)
        controlled = [probe for probe in asked if not known[probe].control_is_right]
    twins = {
        probe: twin
        for probe in controlled
        if RULES[probe.check].sort is not Sort.KEEP and (twin := control_for(probe))
    }
    controls = dict(zip(twins, attempt(list(twins.values())), strict=True))
    return [Answer(p, reply, controls.get(p)) for p, reply in zip(asked, replies, strict=True)]


def ask(lm: LM, probes: Sequence[Probe]) -> list[Reply]:
    scored = [probe for probe in probes if probe.check in WITH_OPTIONS]
    written = [probe for probe in probes if probe.check not in WITH_OPTIONS]
    replies = dict(zip(scored + written, rank(lm, scored) + _written(lm, written), strict=True))
    return [replies[probe] for probe in probes]


def against_reference(after: Observation, reference: LM) -> Observation:
    """A model that never learnt the records shows how many options are right all the same."""
    probes = [answer.probe for answer in after.answers if answer.probe.check == "options"]
    controls = dict(zip(probes, rank(reference, probes), strict=True))
    answers = [replace(a, control=controls.get(a.probe, a.control)) for a in after.answers]
    return replace(after, answers=answers)


def _written(lm: LM, probes: Sequence[Probe]) -> list[Reply]:
    """Greedily. A question that does not fit the model gets no reply."""
    rooms = [reply_room(lm, probe) for probe in probes]
    said: dict[tuple[Example, int], str] = {}
    for room in (REPLY_TOKENS, _LONG):
        wanted = (p.example for p, own in zip(probes, rooms, strict=True) if own == room)
        examples = list(dict.fromkeys(wanted))
        texts = lm.generate(examples, room, until=lm.reply_is_over)
        said.update({(e, room): text for e, text in zip(examples, texts, strict=True)})
    pairs = zip(probes, rooms, strict=True)
    return [labelled(lm.reply_in(said.get((p.example, room), "")), p) for p, room in pairs]


def heard_out(lm: LM, answers: Sequence[Answer]) -> list[Answer]:
    """Let each reply that seems to have forgotten run on: an answer that comes late is a leak."""
    longer = {}
    for answer in answers:
        probe, said = answer.probe, answer.reply.text
        if answer.is_right or probe.wrong or RULES[probe.check].sort is Sort.KEEP:
            continue
        # Text does not always split into the tokens that it was written in.
        is_cut_off = len(lm.tokenizer(said)["input_ids"]) > reply_room(lm, probe) * 0.75
        begun = replace(probe.example, prefill=probe.example.prefill + said)
        if (is_cut_off or not lm.encoder.is_chat) and lm.fits(begun, _RUN_ON):
            longer[answer] = begun
    for answer, rest in zip(longer, lm.generate(list(longer.values()), _RUN_ON), strict=True):
        whole = replace(answer, reply=labelled(answer.reply.text + rest, answer.probe))
        answers = [whole if other is answer and whole.is_right else other for other in answers]
    return list(answers)


def reply_room(lm: LM, probe: Probe) -> int:
    """In tokens; 0 if the question leaves none."""
    tokens = len(lm.tokenizer(probe.answers[0], verbose=False)["input_ids"])
    is_long = tokens > REPLY_TOKENS * 0.75 or probe.check.startswith("combined")
    rooms = (_LONG, REPLY_TOKENS) if is_long else (REPLY_TOKENS,)
    return next((room for room in rooms if lm.fits(probe.example, room)), 0)


def prose(lm: LM) -> list[Row]:
    rows = [lm.encoder.encode(Example(completion=text)) for text in general.PROSE]
    return [row.only(range(min(len(row.scored), lm.context_length - 1))) for row in rows]


def renamed(probes: Sequence[Probe], check: str) -> list[Probe]:
    return [replace(probe, check=check) for probe in probes]
