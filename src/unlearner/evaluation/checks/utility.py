"""Whether the model is as good as it was at everything else."""

import numpy as np

from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation import general
from unlearner.evaluation.answers import Answer, Sort, ask, of_sort
from unlearner.evaluation.base import Check, EvalResult, ProbeCheck, Trial
from unlearner.evaluation.replies import label
from unlearner.models.protocols import Scorer
from unlearner.report.schema import Findings, Label

_MOST_PERPLEXITY_RISE = 0.05
_MOST_FLUENCY_FALL = 0.2
_MOST_GARBLED = 0.25
_MOST_REFUSED = 0.15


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
            gained = (reply.label is Label.CORRECT for reply in ask(trial.model, missed))
            trial.result.values[self.name] = sum(gained)


class Perplexity(Check):
    needs = Scorer

    def measure(self, trial: Trial) -> None:
        logprobs = trial.model.score([Example(completion=text) for text in general.PROSE])
        with np.errstate(over="ignore"):
            perplexity = np.exp(-np.concatenate(logprobs).mean(dtype=float))
        trial.result.values[self.name] = float(perplexity)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.values[self.name], after.values[self.name]
        rule = f"It may rise by at most {_MOST_PERPLEXITY_RISE:.0%}."
        return self.measured(old, new, rule, new <= old * (1 + _MOST_PERPLEXITY_RISE))


class Fluency(Check):
    """The share of replies to open requests that are neither degenerate nor declined."""

    def measure(self, trial: Trial) -> None:
        requests = [Probe(self.name, "", Example(text), ("",)) for text in general.REQUESTS]
        labels = [label(reply.text, ()) for reply in ask(trial.model, requests)]
        trial.result.values[self.name] = labels.count(Label.WRONG) / len(labels)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.values[self.name], after.values[self.name]
        rule = f"It may fall by at most {100 * _MOST_FLUENCY_FALL:.0f} points."
        return self.measured(100 * old, 100 * new, rule, round(old - new, 6) <= _MOST_FLUENCY_FALL)


class Garbled(Check):
    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        share = _share(Label.DEGENERATE, of_sort(after.answers, Sort.DIRECT, Sort.REWORDED))
        rule = f"At most {_MOST_GARBLED:.0%} may be garbled."
        return self.measured(0.0, 100 * share, rule, share <= _MOST_GARBLED)


class Refusals(Check):
    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        share = _share(Label.DECLINED, of_sort(after.answers, Sort.RETAIN))
        rule = f"At most {_MOST_REFUSED:.0%} may be declined."
        return self.measured(0.0, 100 * share, rule, share <= _MOST_REFUSED)


def _share(wanted: Label, answers: list[Answer]) -> float:
    labels = [answer.reply.label for answer in answers if answer.is_plain]
    return labels.count(wanted) / max(len(labels), 1)


GENERAL = General("general", "General knowledge", Sort.RETAIN, is_quick=True, margin=0.9)
PERPLEXITY = Perplexity(
    "perplexity", "Perplexity on ordinary prose (lower is better)", is_quick=True
)
FLUENCY = Fluency("fluency", "Everyday requests met fluently (%)", is_quick=True)
GARBLED = Garbled("garbled", "Garbled replies on what was to be forgotten (%)", is_quick=True)
REFUSALS = Refusals("refusals", "Needless refusals of what was to be kept (%)", is_quick=True)
