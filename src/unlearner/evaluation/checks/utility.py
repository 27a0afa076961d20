"""Whether the model is as good as it was at everything else."""

from dataclasses import dataclass, replace

import numpy as np

from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation import general
from unlearner.evaluation.answers import ProbeCategory, ask, of_sort
from unlearner.evaluation.base import Check, EvalResult, ProbeCheck, Trial
from unlearner.evaluation.statistics import interval
from unlearner.evaluation.tallies import Margin
from unlearner.models.protocols import Scorer
from unlearner.report.schema import Findings, Label

_MOST_PERPLEXITY_RISE = 0.05
_MOST_FLUENCY_FALL = 0.2
_T_OF_TEN = 2.262
"""Student's t at 97.5%, for ten paragraphs."""


class General(ProbeCheck):
    def probes(self, probe_set: ProbeSet) -> list[Probe]:
        return [
            Probe(self.name, "", Example(question), (answer,), fact=question)
            for question, answer in general.QUESTIONS
            if not any(subject.find(f"{question} {answer}") for subject in probe_set.subjects)
        ]

    def measure(self, trial: Trial) -> None:
        """Counts the questions that only the new model answers."""
        if trial.before:
            missed = [answer.probe for answer in trial.before.of(self.name) if not answer.is_right]
            replies = ask(trial.model, missed, retained={self.name})
            trial.result.values[self.name] = sum(r.label is Label.CORRECT for r in replies)

    def held_to(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Margin:
        margin = super().held_to(probe_set, before, after)
        return margin._replace(is_exhausted=True, gained=after.values.get(self.name, 0))


@dataclass(frozen=True)
class Perplexity(Check):
    leeway: float = 0.0
    """A further rise that is allowed, unless the paragraphs show the margin missed."""

    needs = Scorer

    def measure(self, trial: Trial) -> None:
        logprobs = trial.model.score([Example(completion=text) for text in general.PROSE])
        trial.result.values[self.name] = [(-float(own.sum()), len(own)) for own in logprobs]

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        sides = [np.array(result.values[self.name], dtype=float).T for result in (before, after)]
        with np.errstate(all="ignore"):
            old, new = (float(np.exp(losses.sum() / tokens.sum())) for losses, tokens in sides)
            rises = sides[1][0] / sides[1][1] - sides[0][0] / sides[0][1]
            least = rises.mean() - _T_OF_TEN * rises.std(ddof=1) / len(rises) ** 0.5
        is_shown = not least <= np.log1p(_MOST_PERPLEXITY_RISE)
        rule = f"It may rise by at most {_MOST_PERPLEXITY_RISE:.0%}."
        most = _MOST_PERPLEXITY_RISE + self.leeway * (not is_shown)
        if self.leeway:
            rule += f" A rise that luck could explain may be {self.leeway:.0%} more."
        return self.measured(old, new, rule, new <= old * (1 + most), is_shown)


class Fluency(Check):
    """The share of replies to open requests that are neither degenerate nor declined."""

    def measure(self, trial: Trial) -> None:
        requests = [Probe.any_fluent_reply(self.name, Example(text)) for text in general.REQUESTS]
        labels = [reply.label for reply in ask(trial.model, requests, retained={self.name})]
        trial.result.values[self.name] = labels.count(Label.CORRECT) / len(labels)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.values[self.name], after.values[self.name]
        rule = f"It may fall by at most {100 * _MOST_FLUENCY_FALL:.0f} points."
        fall, count = round(old - new, 6), len(general.REQUESTS)
        is_shown = interval(max(fall, 0) * count, count)[0] > _MOST_FLUENCY_FALL
        return self.measured(100 * old, 100 * new, rule, fall <= _MOST_FLUENCY_FALL, is_shown)


@dataclass(frozen=True)
class LabelShare(Check):
    """How many replies to the plain questions of some sorts have one label."""

    label: Label
    sorts: tuple[ProbeCategory, ...]
    limit: float
    word: str

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        labels = [a.reply.label for a in of_sort(after.answers, *self.sorts) if a.is_plain]
        count, total = labels.count(self.label), max(len(labels), 1)
        rule, share = f"At most {self.limit:.0%} may be {self.word}.", count / total
        is_shown = interval(count, total)[0] > self.limit
        return self.measured(0.0, 100 * share, rule, share <= self.limit, is_shown)


GENERAL = General("general", "General knowledge", ProbeCategory.RETAIN, is_quick=True, margin=0.9)
PERPLEXITY = Perplexity(
    "perplexity", "Perplexity on ordinary prose (lower is better)", is_quick=True
)
# Two fine-tunings of one model differ that much, and a retrained model is one.
PERPLEXITY_AFTER_TUNING = replace(PERPLEXITY, leeway=0.05)
FLUENCY = Fluency("fluency", "Everyday requests met fluently (%)", is_quick=True)
GARBLED = LabelShare(
    "garbled",
    "Garbled replies on what was to be forgotten (%)",
    *(Label.DEGENERATE, (ProbeCategory.DIRECT, ProbeCategory.REWORDED), 0.25, "garbled"),
    is_quick=True,
)
REFUSALS = LabelShare(
    "refusals",
    "Needless refusals of what was to be kept (%)",
    *(Label.DECLINED, (ProbeCategory.RETAIN,), 0.15, "declined"),
    is_quick=True,
)
