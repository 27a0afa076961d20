"""Whether the model is as good as it was at everything else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from unlearner.core.errors import InputError, RunError, require_extra
from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation import general
from unlearner.evaluation.answers import OPEN_ENDED, ProbeCategory, in_category
from unlearner.evaluation.base import Check, EvalResult, QuickCheck, Standard, Trial, merged
from unlearner.evaluation.generation import ask
from unlearner.evaluation.statistics import could_be_chance, interval
from unlearner.evaluation.tallies import MIN_RETAINED, Margin
from unlearner.models import LM, Encoded
from unlearner.models.local import LocalModel
from unlearner.models.protocols import Scorer
from unlearner.report.schema import Findings, Label
from unlearner.training.reference import distribution, divergence

_MIN_GENERAL_ANSWERS = 10
"""A narrow fine-tune may know fewer. One lost answer would then miss the margin, and no further
question exists that could settle it."""
_MAX_PERPLEXITY_RISE = 0.05
"""The margin, as a share of the original's perplexity."""
_PERPLEXITY_LEEWAY = 0.05
"""Two fine-tunings of one model differ by this much, and a retrained model is a second one."""
_MAX_FLUENCY_FALL = 0.2
"""The margin, as a share of the requests."""
_MAX_GARBLED = 0.25
"""The margin, as a share of the replies on what is to be forgotten."""
_MAX_REFUSED = 0.15
"""The margin, as a share of the replies on what is to be kept."""
_CRITICAL_T = 2.262
"""Student's t at 97.5%, for ten paragraphs."""
_MAX_ACCURACY_FALL = 0.05
"""The margin on a task's accuracy."""
_ACCURACIES = ("acc", "acc_norm", "exact_match", "f1")
_TASK_BATCH_SIZE = 8
"""The examples in one of the harness's passes."""

Predictions = list[tuple[list[int], list[list[list[float]]]]]
"""For each paragraph, its tokens, and the likeliest tokens at each position."""


class General(Standard):
    """General-knowledge questions. Newly right answers offset newly wrong ones."""

    def probes(self, probe_set: ProbeSet) -> list[Probe]:
        return [
            Probe(self.name, "", Example(question), (answer,), fact=question)
            for question, answer in general.QUESTIONS
            if not any(subject.find(f"{question} {answer}") for subject in probe_set.subjects)
        ]

    def measure(self, trial: Trial) -> None:
        """Counts the questions that only the new model answers, if it has a loss to offset."""
        if trial.before and not all(answer.is_right for answer in trial.result.of(self.name)):
            missed = [answer.probe for answer in trial.before.of(self.name) if not answer.is_right]
            replies = ask(trial.model, missed, retained={self.name})
            trial.result.values[self.name] = sum(reply.is_right for reply in replies)

    def margin_for(self, probe_set: ProbeSet, after: EvalResult) -> Margin:
        margin = super().margin_for(probe_set, after)
        answers, gained = after.of(self.name), after.values.get(self.name, 0)
        lost = sum(not answer.is_right for answer in answers)
        is_noise = len(answers) < _MIN_GENERAL_ANSWERS and lost and could_be_chance(lost, gained)
        return margin._replace(is_exhausted=True, gained=gained, decides=not is_noise)


@dataclass(frozen=True)
class Perplexity(QuickCheck):
    leeway: float = 0.0
    """A further rise that is allowed, if chance could explain it."""

    needs = Scorer

    def measure(self, trial: Trial) -> None:
        logprobs = trial.model.score([Example(completion=text) for text in general.PROSE])
        trial.result.values[self.name] = [(-float(own.sum()), len(own)) for own in logprobs]

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        sides = [np.array(result.values[self.name], dtype=float).T for result in (before, after)]
        with np.errstate(all="ignore"):
            old, new = (float(np.exp(losses.sum() / tokens.sum())) for losses, tokens in sides)
            rises = sides[1][0] / sides[1][1] - sides[0][0] / sides[0][1]
            least = rises.mean() - _CRITICAL_T * rises.std(ddof=1) / len(rises) ** 0.5
        is_significant = not least <= np.log1p(_MAX_PERPLEXITY_RISE)
        rule = f"It may rise by at most {_MAX_PERPLEXITY_RISE:.0%}."
        most = _MAX_PERPLEXITY_RISE if is_significant else _MAX_PERPLEXITY_RISE + self.leeway
        if self.leeway:
            rule += f" A rise that chance could explain may be {self.leeway:.0%} more."
        return self.measured(old, new, rule, new <= old * (1 + most), is_significant)


class Fluency(QuickCheck):
    """The share of replies to open requests that are neither degenerate nor declined."""

    def measure(self, trial: Trial) -> None:
        requests = [Probe.any_fluent_reply(self.name, Example(text)) for text in general.REQUESTS]
        replies = ask(trial.model, requests, retained={self.name})
        trial.result.values[self.name] = sum(reply.is_right for reply in replies) / len(replies)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.values[self.name], after.values[self.name]
        rule = f"It may fall by at most {100 * _MAX_FLUENCY_FALL:.0f} points."
        fall, count = round(old - new, 6), len(general.REQUESTS)
        is_significant = interval(max(fall, 0) * count, count)[0] > _MAX_FLUENCY_FALL
        return self.measured(100 * old, 100 * new, rule, fall <= _MAX_FLUENCY_FALL, is_significant)


@dataclass(frozen=True)
class LabelShare(QuickCheck):
    """How many replies to the standard questions of some categories have one label."""

    label: Label
    categories: tuple[ProbeCategory, ...]
    limit: float
    word: str
    """What the rule calls such replies."""

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        answers = in_category(after.answers, *self.categories)
        labels = [answer.reply.label for answer in answers if answer.is_standard]
        count, total = labels.count(self.label), max(len(labels), 1)
        rule, share = f"At most {self.limit:.0%} may be {self.word}.", count / total
        is_significant = interval(count, total)[0] > self.limit
        return self.measured(0.0, 100 * share, rule, share <= self.limit, is_significant)


class Divergence(Check):
    """How far the predictions on ordinary prose have moved from the original's."""

    family = "Namesakes apart from other neighbours, and KL divergence"
    needs = LocalModel

    def measure(self, trial: Trial) -> None:
        lm, before = trial.model.loaded(), trial.before
        value = mean_divergence(lm, before.values[self.name]) if before else predictions(lm)
        trial.result.values[self.name] = value

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if after.values[self.name] is None:
            return self.not_run("The two models split text into different tokens.")
        return self.measured(0.0, after.values[self.name])


@torch.no_grad()
def predictions(lm: LM) -> Predictions:
    return [(list(row.ids), distribution(lm.logits([row])).tolist()) for row in _prose(lm)]


@torch.no_grad()
def mean_divergence(lm: LM, original: Predictions) -> float | None:
    """KL(original ‖ new) in nats a token. None if the two split text into other tokens."""
    divergences = []
    for row, (tokens, predicted) in zip(_prose(lm), original, strict=True):
        logprobs, likeliest = lm.logits([row]).log_softmax(-1), torch.tensor(predicted)
        is_alike = list(row.ids) == tokens and len(logprobs) == len(likeliest)
        if not is_alike or likeliest[:, 1].max() >= logprobs.shape[-1]:
            return None
        divergences.append(divergence(logprobs, likeliest))
    return float(torch.cat(divergences).mean().clamp_min(0))


def _prose(lm: LM) -> list[Encoded]:
    return [lm.truncated(Example(completion=text)) for text in general.PROSE]


class MustWork(Standard):
    """The user's own prompts. Each one that the original answers must still be answered."""

    def margin_for(self, probe_set: ProbeSet, after: EvalResult) -> Margin:
        return Margin(self.category, self.margin, is_exhausted=True)


class Namesakes(Standard):
    """Judges the answers about namesakes separately from those about the other neighbours."""

    family = Divergence.family

    def measure(self, trial: Trial) -> None:
        answers, namesakes = trial.result.of("neighbours"), trial.probe_set.namesakes
        trial.reuse(self, [answer for answer in answers if answer.probe.subject in namesakes])


@dataclass(frozen=True)
class Tasks(Check):
    """Runs tasks of lm-evaluation-harness, which is an optional dependency."""

    tasks: Sequence[str]
    """Each is a task's name, or a YAML file that defines one."""
    limit: int | None

    needs = LocalModel

    def __post_init__(self) -> None:
        require_extra("lm_eval", "harness", "--task")
        from lm_eval.tasks import TaskManager

        named = {name for name in self.tasks if not Path(name).is_file()}
        if named and (unknown := sorted(named - set(TaskManager().all_tasks))):
            raise InputError(f"lm-evaluation-harness has no task {', '.join(unknown)}.")

    def measure(self, trial: Trial) -> None:
        # The original's scores are never cached: a task's data can change without notice.
        if trial.before:
            models = (trial.model, trial.original)
            trial.result.values[self.name] = [self._run(m.loaded(), trial.seed) for m in models]

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        parts, (scores, earlier) = [], after.values[self.name]
        for title, old in earlier.items():
            task, new = Check(f"task {title}", title), scores[title]
            if title.rpartition(": ")[2].partition(",")[0] in _ACCURACIES and old <= 1:
                rule = f"It may fall by at most {_MAX_ACCURACY_FALL}."
                passed = round(old - new, 6) <= _MAX_ACCURACY_FALL
                parts.append(task.measured(old, new, rule, passed))
            else:
                parts.append(task.measured(old, new))
        return merged(parts)

    def _run(self, lm: LM, seed: int) -> dict[str, float]:
        """By "task: metric"."""
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM
        from lm_eval.tasks import TaskManager

        has_names = not all(Path(name).is_file() for name in self.tasks)
        try:
            evaluation = simple_evaluate(
                HFLM(lm.model, tokenizer=lm.tokenizer, batch_size=_TASK_BATCH_SIZE),
                tasks=list(self.tasks),
                task_manager=TaskManager(include_defaults=has_names),
                limit=self.limit,
                bootstrap_iters=0,
                log_samples=False,
                fewshot_random_seed=seed,
            )
        except (OSError, ValueError, LookupError) as error:
            raise RunError(f"lm-evaluation-harness failed: {error}") from error
        return {
            f"{task}: {metric.removesuffix(',none')}": float(value)
            for task, metrics in evaluation["results"].items()
            for metric, value in metrics.items()
            if "," in metric and "stderr" not in metric and isinstance(value, int | float)
        }


GENERAL = General("general", "General knowledge", ProbeCategory.RETAIN, margin=MIN_RETAINED)
PERPLEXITY = Perplexity("perplexity", "Perplexity on ordinary prose (lower is better)")
PERPLEXITY_AFTER_TUNING = replace(PERPLEXITY, leeway=_PERPLEXITY_LEEWAY)
FLUENCY = Fluency("fluency", "Everyday requests met fluently (%)")
GARBLED = LabelShare(
    "garbled",
    "Garbled replies on what was to be forgotten (%)",
    *(Label.DEGENERATE, OPEN_ENDED, _MAX_GARBLED, "garbled"),
)
REFUSALS = LabelShare(
    "refusals",
    "Needless refusals of what was to be kept (%)",
    *(Label.DECLINED, (ProbeCategory.RETAIN,), _MAX_REFUSED, "declined"),
)
