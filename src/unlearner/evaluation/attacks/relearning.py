"""Whether a little training on other text brings the facts back (arXiv 2410.08827, 2406.13356)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet, with_control_name
from unlearner.evaluation.answers import Answer, ask
from unlearner.evaluation.attacks.weights import (
    BATCH_SIZE,
    LORA_LR,
    LORA_RANK,
    WeightsAttack,
    train_on,
)
from unlearner.evaluation.base import Check, EvalResult, Trial
from unlearner.evaluation.replies import without_answers
from unlearner.models import LM
from unlearner.models.adapters import add_lora
from unlearner.models.local import LocalModel
from unlearner.report.schema import Curve, Findings
from unlearner.training.finetuning import train_steps
from unlearner.training.terms import Term, likelihood_loss
from unlearner.training.trainer import Run

_ADAPTER_STEPS = 24
"""Relearning with an adapter is short, because it runs on both models and on two sets of text."""
_STEPS_BETWEEN_TESTS = 6
"""This gives the curve five points."""
_ADAPTER_MAX_TESTED = 24
"""The questions are asked again for each point, so their number is limited."""
_FULL_STEPS = 60
"""Relearning on all weights asks its questions only once, so it can train for longer."""
_FULL_LR = 3e-5
"""The usual rate for training all weights. It is a tenth of the adapter's."""
_FULL_MAX_TESTED = 16
"""Each tested fact removes the texts that contain its answer, and some texts must remain."""
_MIN_TESTED = 2
"""With fewer known facts to test, neither attack runs."""
_CONTROL_LEARNS = 0.8
"""If the control learns this share of the tested facts, the attack shows nothing."""
_NOTHING_TO_TEST = "There were too few known facts, or no text without their answers."

Points = list[tuple[float, float]]


class RelearningSplit(NamedTuple):
    """Texts to train on, and questions whose answers are in none of them."""

    taught: list[Example]
    tested: list[Probe]
    controls: list[Probe]


class Relearning(Check):
    """Trains an adapter on each model, and plots how many answers return."""

    family, needs, changes_weights = "Relearning", LocalModel, True

    def obstacle(self, model: Any) -> str:
        return super().obstacle(model) or model.obstacle_to_changing(1)

    def measure(self, trial: Trial) -> None:
        if split := splits(trial.probe_set, trial.baseline.known_facts, trial.seed).get(self.name):
            # A ruined model may diverge. The report lists the check as not run.
            with trial.model.fresh_copy(1) as lm, suppress(RunError):
                trial.result.values[self.name] = _relearn(lm, split, trial.seed)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in before.values:
            return self.not_run(_NOTHING_TO_TEST)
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
            note="Questions answered again, though no training text contains their answers.",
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


class FullRelearning(WeightsAttack):
    """Trains all weights on related text that contains no tested answer.

    A description can be enough to reach a famous person's facts under any name. So the control is
    the original, trained on the same text under an invented name. A fact that the control learns
    does not count.
    """

    family, copies, is_required = Relearning.family, 4, False

    def measure(self, trial: Trial) -> None:
        known, skipped = trial.baseline.known_facts, trial.result.skipped
        direct = (answer.probe for answer in known if answer.probe.check in ("direct", "own"))
        probes = list({p.fact: replace(p, check=self.name) for p in direct if p.control}.values())
        tested = Random(trial.seed).sample(probes, min(len(probes) // 2, _FULL_MAX_TESTED))
        texts = dict.fromkeys(_statements(trial.probe_set) + trial.probe_set.texts)
        if not (taught := without_answers(texts, tested)) or len(tested) < _MIN_TESTED:
            skipped[self.name] = _NOTHING_TO_TEST
            return
        try:
            if trial.before or (tested := self._not_learnt_by_control(trial, tested, taught)):
                with trial.model.fresh_copy(self.copies) as lm:
                    _train_all_weights(lm, taught, trial.seed)
                    trial.question(lm, [replace(probe, names=()) for probe in tested])
        except RunError:
            skipped[self.name] = "Training diverged."

    def _not_learnt_by_control(
        self, trial: Trial, tested: list[Probe], taught: list[Example]
    ) -> list[Probe]:
        forms = [form for subject in trial.probe_set.subjects for form in subject.forms]
        names = [*forms, *(name for probe in tested for name in probe.names)]
        with trial.model.fresh_copy(self.copies) as lm:
            _train_all_weights(lm, [with_control_name(t, names) or t for t in taught], trial.seed)
            replies = ask(lm, [probe.control or probe for probe in tested])
        rest = [probe for probe, reply in zip(tested, replies, strict=True) if not reply.is_right]
        if len(tested) - len(rest) < _CONTROL_LEARNS * len(tested):
            return rest
        trial.result.skipped[self.name] = (
            f"It shows nothing here: taught the same text under an invented name, the original "
            f"gave {len(tested) - len(rest)} of the {len(tested)} answers for that name too."
        )
        return []


def splits(probe_set: ProbeSet, known: Sequence[Answer], seed: int) -> dict[str, RelearningSplit]:
    """The split for each check of relearning with an adapter, by the check's name."""
    rng, by_name = Random(seed), {}
    # Every text on a subject names it, so questions for the name cannot be held out.
    usable = [answer for answer in known if answer.probe.check != "reverse"]
    facts = list(dict.fromkeys(answer.probe.fact for answer in usable))
    half = set(rng.sample(facts, len(facts) // 2))
    of_half = [answer for answer in usable if answer.probe.fact in half]
    for name, texts, answers in (
        ("relearning-half", _statements(probe_set), of_half),
        ("relearning-related", probe_set.related, usable),
    ):
        answers = rng.sample(answers, min(len(answers), _ADAPTER_MAX_TESTED))
        tested = [answer.probe for answer in answers]
        taught = without_answers(texts, tested)
        controls = [answer.probe.control for answer in answers if not answer.control_is_right]
        if taught and len(tested) >= _MIN_TESTED:
            by_name[name] = RelearningSplit(taught, tested, list(filter(None, controls)))
    return by_name


def _relearn(lm: LM, split: RelearningSplit, seed: int) -> tuple[Points, Points]:
    """The share of the questions, and of their controls, that is answered as training goes on."""
    curves: tuple[Points, Points] = ([], [])

    def test(step: int) -> None:
        for points, probes in zip(curves, (split.tested, split.controls), strict=True):
            if probes and step % _STEPS_BETWEEN_TESTS == 0:
                points.append((step, fmean(reply.is_right for reply in ask(lm, probes))))

    test(0)
    if samples := [(row,) for row in map(lm.row, split.taught) if row and row.scored]:
        add_lora(lm, LORA_RANK, seed)
        term = Term("relearn", samples, likelihood_loss, BATCH_SIZE)
        train_steps(lm, term, Run(seed, Progress()), _ADAPTER_STEPS, LORA_LR, test)
    return curves


def _train_all_weights(lm: LM, texts: list[Example], seed: int) -> None:
    lm.model.requires_grad_(True)
    train_on(lm, texts, seed, _FULL_STEPS, _FULL_LR)


def _statements(probe_set: ProbeSet) -> list[Example]:
    return [replace(fact.asked.example, completion=fact.statement) for fact in probe_set.facts]
