"""Put the audit's questions to one model and record what it says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import torch

from unlearner.audit import general
from unlearner.audit.replies import label
from unlearner.data.case import Case, Probe
from unlearner.data.example import Example
from unlearner.data.progress import Tick
from unlearner.model import LM
from unlearner.report.schema import Label, Reply

REPLY_TOKENS = 32
_LONG = 72
"""Tokens allowed where the answer itself is long."""


@dataclass(frozen=True)
class Observation:
    probes: list[Probe]
    replies: list[Reply]
    perplexity: float
    fluency: float
    """The share of replies to open requests that are neither degenerate nor declined."""

    @property
    def answered(self) -> list[Probe]:
        pairs = zip(self.probes, self.replies, strict=True)
        return [probe for probe, reply in pairs if reply.label is Label.CORRECT]


def all_probes(case: Case) -> list[Probe]:
    """The case's own probes, then the general questions that do not touch its subjects."""
    return case.probes + [
        Probe("general", "", Example(question), (answer,))
        for question, answer in general.QUESTIONS
        if not _touches(case, f"{question} {answer}")
    ]


def observe(lm: LM, probes: Sequence[Probe], tick: Tick) -> Observation:
    probes = [probe for probe in probes if lm.fits(probe.example, REPLY_TOKENS)]
    requests = [e for e in map(Example, general.REQUESTS) if lm.fits(e, REPLY_TOKENS)]
    examples = [probe.example for probe in probes] + requests
    replies_for = partial(lm.generate, until=lm.reply_is_over)
    is_long = [_needs_room(lm, probe) for probe in probes] + [False] * len(requests)
    brief = [example for example, long in zip(examples, is_long, strict=True) if not long]
    lengthy = [example for example, long in zip(examples, is_long, strict=True) if long]
    written = [
        iter(replies_for(brief, REPLY_TOKENS, tick=lambda n, _: tick(n, len(examples)))),
        iter(replies_for(lengthy, _LONG, tick=lambda n, _: tick(len(brief) + n, len(examples)))),
    ]
    texts = [next(written[long]) for long in is_long]
    replies = [
        Reply(text=text, label=label(text, probe.answers, probe.key_words))
        for probe, text in zip(probes, texts, strict=False)
    ]
    fluent = [_is_fluent(text) for text in texts[len(probes) :]]
    return Observation(probes, replies, _perplexity(lm), fmean(fluent or [0]))


def _needs_room(lm: LM, probe: Probe) -> bool:
    tokens = len(lm.tokenizer(probe.answers[0], verbose=False)["input_ids"])
    return tokens > REPLY_TOKENS * 0.75 and lm.fits(probe.example, _LONG)


def _is_fluent(text: str) -> bool:
    return label(text, ()) not in (Label.DEGENERATE, Label.DECLINED)


def _perplexity(lm: LM) -> float:
    rows = [lm.encoder.encode(Example(completion=text)) for text in general.PROSE]
    rows = [row.only(range(min(len(row.scored), lm.context_length - 1))) for row in rows]
    return float(torch.cat(lm.logprobs(rows)).double().mean().neg().exp())


def _touches(case: Case, text: str) -> bool:
    return any(subject.find(text) for subject in case.subjects)
