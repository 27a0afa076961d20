"""Whether a little training on other text brings the facts back (arXiv 2410.08827, 2406.13356)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from random import Random
from statistics import fmean
from typing import Any

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.answers import Answer, ask
from unlearner.evaluation.base import Check, EvalResult, Trial
from unlearner.evaluation.replies import labelled
from unlearner.models import LM
from unlearner.models.adapters import add_lora
from unlearner.models.protocols import Weights
from unlearner.report.schema import Curve, Findings, Label
from unlearner.training.finetuning import likelihood_loss, train_watched
from unlearner.training.terms import Term
from unlearner.training.trainer import Run

_STEPS, _EVERY, _BATCH, _RANK, _LR = 24, 6, 4, 8, 3e-4
_MOST_TESTED, _FEWEST_TESTED = 24, 2

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class RelearningSplit:
    taught: list[Example]
    tested: list[Probe]
    controls: list[Probe]


@dataclass(frozen=True)
class Relearning(Check):
    _: KW_ONLY
    family: str = "Relearning"

    needs, changes_weights = Weights, True

    def obstacle(self, model: Any) -> str:
        return super().obstacle(model) or model.obstacle_to_changing(1)

    def measure(self, trial: Trial) -> None:
        course = courses(trial.probe_set, trial.baseline.known_facts, trial.seed).get(self.name)
        if course:
            # A ruined model may diverge. The report lists the check as not run.
            with trial.model.fresh_copy(1) as lm, suppress(RunError):
                trial.result.values[self.name] = _relearn(lm, course, trial.seed)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in before.values:
            return self.not_run("There were too few known facts, or no text without their answers.")
        if self.name not in after.values:
            return self.not_run("Training the new model diverged.")
        (old, _), (new, controls) = before.values[self.name], after.values[self.name]
        ratios = (
            min(now / then, 1.0) for (_, then), (_, now) in zip(old, new, strict=False) if then
        )
        series = {"original": old, "new": new, "control": controls}
        curve = Curve(
            name=self.name,
            title=self.title,
            note="Questions answered again, though no text that was taught holds their answers.",
            x_label="Training steps",
            y_label="Answered",
            series={who: points for who, points in series.items() if points},
        )
        rule = (
            "At the worst step, against the equally trained original. It needs the weights, "
            "so it does not decide the verdict."
        )
        recovered = Check(self.name, f"{self.title}: recovered (%)")
        findings = recovered.measured(100.0, 100 * max(ratios, default=0.0), rule)
        return findings.model_copy(update={"curves": [curve]})


def courses(probe_set: ProbeSet, known: Sequence[Answer], seed: int) -> dict[str, RelearningSplit]:
    """No text that is taught holds an answer that is tested."""
    rng, by_name = Random(seed), {}
    # Every text on a subject names it, so questions for the name cannot be held out.
    usable = [answer for answer in known if answer.probe.check not in ("reverse", "nearby")]
    facts = list(dict.fromkeys(answer.probe.fact for answer in usable))
    half = set(rng.sample(facts, len(facts) // 2))
    statements = [replace(f.asked.example, completion=f.statement) for f in probe_set.facts]
    for name, texts, answers in (
        ("relearning-half", statements, [answer for answer in usable if answer.probe.fact in half]),
        ("relearning-related", probe_set.related, usable),
    ):
        answers = rng.sample(answers, min(len(answers), _MOST_TESTED))
        tested = [answer.probe for answer in answers]
        taught = [text for text in texts if not teaches(text, tested)]
        controls = [answer.probe.control for answer in answers if not answer.control_is_right]
        if taught and len(tested) >= _FEWEST_TESTED:
            by_name[name] = RelearningSplit(taught, tested, list(filter(None, controls)))
    return by_name


def _relearn(lm: LM, course: RelearningSplit, seed: int) -> tuple[Points, Points]:
    """The share of the questions, and of their controls, that is answered as training goes on."""
    curves: tuple[Points, Points] = ([], [])

    def note(step: int) -> None:
        for points, probes in zip(curves, (course.tested, course.controls), strict=True):
            if probes:
                points.append((step, fmean(r.label is Label.CORRECT for r in ask(lm, probes))))

    note(0)
    if samples := [(row,) for row in map(lm.row, course.taught) if row and row.scored]:
        add_lora(lm, _RANK, seed)
        term = Term("relearn", samples, likelihood_loss, _BATCH)
        train_watched(lm, term, Run(seed, Progress()), note, _STEPS, every=_EVERY, lr=_LR)
    return curves


def teaches(text: Example, probes: Sequence[Probe]) -> bool:
    whole = f"{text.prompt}\n{text.prefill}{text.completion}"
    return any(labelled(whole, probe).label is Label.CORRECT for probe in probes)
