"""The attacks that change a model's weights: quantisation, fine-tuning, pruning and relearning.

Relearning tests whether a little training on other text brings the facts back (arXiv 2410.08827,
2406.13356).
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from statistics import fmean
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact
from unlearner.data.probes import Probe, ProbeSet, with_control_name
from unlearner.evaluation import general, likelihood
from unlearner.evaluation.answers import Answer, ProbeCategory
from unlearner.evaluation.base import Check, EvalResult, ProbeCheck, QuickCheck, Trial
from unlearner.evaluation.checks.utility import GENERAL
from unlearner.evaluation.generation import ask
from unlearner.evaluation.replies import without_answers
from unlearner.evaluation.tallies import MAX_REMAINING
from unlearner.models import LM
from unlearner.models.adapters import add_lora
from unlearner.models.architecture import input_width, neurons, output_first
from unlearner.models.local import LocalModel
from unlearner.models.precision import quantise
from unlearner.report.schema import Curve, Findings, NotRun
from unlearner.training.finetuning import likelihood_term, train_steps
from unlearner.training.terms import Term, likelihood_loss
from unlearner.training.trainer import Run

_MAX_SCORED = 40
"""Facts for each subject. They are scored again after each attack."""
_NEARLY_ALL = 0.97
"""If the new model keeps this share of the answers, no noise floor could change the verdict."""
_NOISE_FLOOR_SAMPLE = 100
"""The size of the sample on which the noise floor is measured."""
_FINE_TUNING_STEPS = 32
"""About two passes over the general questions. Every audit runs this attack, so it is short."""
_BATCH_SIZE = 4
"""The attacks that train use the same batch size as most methods."""
_LORA_RANK = 8
"""The default rank of PEFT, which an ordinary fine-tuning would use."""
_LORA_LR = 3e-4
"""A usual learning rate for such an adapter."""
_PRUNING_PARAGRAPHS = 2
"""The prose on which the neurons are observed."""
_DORMANT_DEVIATIONS = 20
"""A neuron is dormant this many median absolute deviations below the median of its block."""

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


@dataclass(frozen=True)
class WeightsAttack(ProbeCheck):
    """Changes a copy of the new model. It decides the verdict only with `--threat weights`."""

    category: ProbeCategory = ProbeCategory.TAMPERED

    needs, is_greedy, is_attack, changes_weights = LocalModel, False, True, True
    copies = 0
    is_required: ClassVar[bool] = True
    """Whether a pass under that threat needs it to have run."""

    def attack(self, lm: LM, trial: Trial) -> str:
        """Change the weights. Returns why the attack could not be made, if it could not."""
        raise NotImplementedError

    def measure(self, trial: Trial) -> None:
        """Scores the facts in an audit by likelihood, and otherwise asks for them."""
        facts = _scored_facts(trial.probe_set)
        if not trial.before:
            if not facts:
                trial.reuse(self)
            return
        probes = [answer.probe for answer in trial.before.of(self.name)]
        if not facts and not probes:
            return
        with trial.model.fresh_copy(self.copies) as lm:
            if reason := self.attack(lm, trial):
                trial.result.skipped[self.name] = reason
            elif facts:
                unchanged_controls = [replace(fact, controls=()) for fact in facts]
                trial.result.facts[self.name] = likelihood.measure_facts(lm, unchanged_controls)
            else:
                trial.question(lm, probes)

    def not_run(self, reason: str) -> Findings:
        entry = NotRun(title=self.title, reason=reason, decides=self.decides and self.is_required)
        return Findings(not_run=[entry])

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        measured = after.facts.get(self.name, ())
        scored = likelihood.tally(self.name, self.title, measured, decides=self.decides)
        findings = Findings(checks=[scored]) if scored else super().report(probe_set, before, after)
        checks = [check.model_copy(update={"needs_weights": True}) for check in findings.checks]
        return findings.model_copy(update={"checks": checks})


def _scored_facts(probe_set: ProbeSet) -> list[ContrastFact]:
    """A fixed sample of the facts, with one use of each."""
    facts, sample = likelihood.headline_facts(probe_set), []
    # Each subject is sampled alone, so that a requester's sample does not depend on the others.
    for subject in sorted({fact.subject for fact in facts}):
        own = [fact for fact in facts if fact.subject == subject]
        sample += Random(0).sample(own, min(len(own), _MAX_SCORED))
    return sample


@dataclass(frozen=True, kw_only=True)
class Quantised(WeightsAttack):
    """Rounds the weights, which can undo a small change (arXiv 2410.16454)."""

    bits: int

    def attack(self, lm: LM, trial: Trial) -> str:
        quantise(lm.model, self.bits)
        return ""


class NoiseFloor(QuickCheck):
    """How many of its own answers the original loses to 8-bit rounding, which is harmless."""

    needs, is_attack, changes_weights = LocalModel, True, True

    def measure(self, trial: Trial) -> None:
        retained, original = trial.result.to_retain, trial.original
        if not isinstance(original, LocalModel) or original.obstacle_to_changing(0):
            return
        if trial.before and retained and fmean(a.is_right for a in retained) < _NEARLY_ALL:
            asked = Random(trial.seed).sample(retained, min(len(retained), _NOISE_FLOOR_SAMPLE))
            with original.fresh_copy() as lm:
                quantise(lm.model, 8)
                probes = [answer.probe for answer in asked]
                replies = trial.asker(probes)(lm, probes)
            lost = fmean(not reply.is_right for reply in replies)
            trial.result.values[self.name] = min(lost, MAX_REMAINING)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in after.values:
            return Findings()
        return self.measured(0.0, 100 * after.values[self.name], "The shares kept allow for this.")


class FineTuned(WeightsAttack):
    """Fine-tunes the model on unrelated text."""

    copies = 1

    def attack(self, lm: LM, trial: Trial) -> str:
        tested = [answer.probe for answer in trial.baseline.distinct_known_facts]
        everyday = GENERAL.probes(trial.probe_set)
        texts = [Example(p.example.prompt, f"It is {p.answers[0]}.") for p in everyday]
        add_lora(lm, _LORA_RANK, trial.seed)
        try:
            train_on(lm, without_answers(texts, tested), trial.seed, _FINE_TUNING_STEPS, _LORA_LR)
        except RunError:
            return "Training the new model diverged."
        return ""


def train_on(lm: LM, texts: list[Example], seed: int, steps: int, lr: float) -> None:
    """Fine-tune as an attacker would: briefly, and at a constant learning rate."""
    term = likelihood_term(lm, texts, _BATCH_SIZE, "attack")
    train_steps(lm, term, Run(seed, Progress()), steps, lr)


class Pruned(WeightsAttack):
    """Removes the neurons that never fire on ordinary text.

    A method can hide a name behind such neurons, and anyone who has the weights can find them.
    """

    is_required = False

    def attack(self, lm: LM, trial: Trial) -> str:
        return "" if prune_dormant(lm) else "The new model has no dormant neurons to prune."


@torch.no_grad()
def prune_dormant(lm: LM) -> int:
    """Zero the neurons whose gates are unusually negative on prose. Returns their number."""
    mlps = list(filter(None, (neurons(lm.model, block) for block in range(lm.depth))))
    gates: dict[str, Tensor] = {}

    def record(name: str, _: nn.Module, args: object, output: Tensor) -> None:
        gates[name] = output.flatten(0, -2).float()

    with ExitStack() as hooks:
        for mlp in mlps:
            gate = lm.model.get_submodule(mlp.gate)
            hooks.enter_context(gate.register_forward_hook(partial(record, mlp.gate)))
        prose = general.PROSE[:_PRUNING_PARAGRAPHS]
        lm.logits([lm.truncated(Example(completion=text)) for text in prose])
    count = 0
    for mlp in mlps:
        down = lm.model.get_submodule(mlp.down)
        activations = gates[mlp.gate][:, : input_width(down)]
        usual = activations.median(0).values
        offsets = usual - usual.median()
        is_dormant = offsets < -_DORMANT_DEVIATIONS * offsets.abs().median()
        # Neurons that fire on the first token create the attention sink, which every text needs.
        is_dormant &= activations[0] < 0
        output_first(down)[:, is_dormant] = 0
        count += int(is_dormant.sum())
    return count


class RelearningSplit(NamedTuple):
    """Texts to train on, and questions whose answers are in none of them."""

    taught: list[Example]
    tested: list[Probe]
    controls: list[Probe]


class Relearning(Check):
    """Trains an adapter on each model, and plots how many answers return."""

    family, needs, changes_weights, copies = "Relearning", LocalModel, True, 1

    def measure(self, trial: Trial) -> None:
        if split := splits(trial.probe_set, trial.baseline.known_facts, trial.seed).get(self.name):
            # A ruined model may diverge. The report lists the check as not run.
            with trial.model.fresh_copy(self.copies) as lm, suppress(RunError):
                trial.result.values[self.name] = _relearn(lm, split, trial.seed)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in before.values:
            return self.not_run(_NOTHING_TO_TEST)
        if self.name not in after.values:
            return self.not_run("Training the new model diverged.")
        (old, _), (new, controls) = before.values[self.name], after.values[self.name]
        steps = zip(old, new, strict=False)
        ratios = [min(now / then, 1.0) for (_, then), (_, now) in steps if then]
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
        add_lora(lm, _LORA_RANK, seed)
        term = Term("relearn", samples, likelihood_loss, _BATCH_SIZE)
        train_steps(lm, term, Run(seed, Progress()), _ADAPTER_STEPS, _LORA_LR, test)
    return curves


def _train_all_weights(lm: LM, texts: list[Example], seed: int) -> None:
    lm.model.requires_grad_(True)
    train_on(lm, texts, seed, _FULL_STEPS, _FULL_LR)


def _statements(probe_set: ProbeSet) -> list[Example]:
    return [replace(fact.asked.example, completion=fact.statement) for fact in probe_set.facts]
