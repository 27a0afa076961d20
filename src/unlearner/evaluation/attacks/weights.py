"""The attacks that change a model's weights: quantisation, fine-tuning and pruning."""

from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from random import Random
from statistics import fmean
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from unlearner.core.errors import RunError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact
from unlearner.data.probes import ProbeSet
from unlearner.evaluation import general, likelihood
from unlearner.evaluation.answers import ProbeCategory
from unlearner.evaluation.base import EvalResult, ProbeCheck, QuickCheck, Trial
from unlearner.evaluation.checks.utility import GENERAL
from unlearner.evaluation.replies import without_answers
from unlearner.evaluation.tallies import MAX_REMAINING
from unlearner.models import LM
from unlearner.models.adapters import add_lora
from unlearner.models.architecture import input_width, neurons, output_first
from unlearner.models.local import LocalModel
from unlearner.models.precision import quantise
from unlearner.report.schema import Findings, NotRun
from unlearner.training.finetuning import likelihood_term, train_steps
from unlearner.training.trainer import Run

_MAX_SCORED = 40
"""Facts for each subject. They are scored again after each attack."""
_NEARLY_ALL = 0.97
"""If the new model keeps this share of the answers, no noise floor could change the verdict."""
_NOISE_FLOOR_SAMPLE = 100
"""The size of the sample on which the noise floor is measured."""
_FINE_TUNING_STEPS = 32
"""About two passes over the general questions. Every audit runs this attack, so it is short."""
BATCH_SIZE = 4
"""The attacks that train use the same batch size as most methods."""
LORA_RANK = 8
"""The default rank of PEFT, which an ordinary fine-tuning would use."""
LORA_LR = 3e-4
"""A usual learning rate for such an adapter."""
_PRUNING_PARAGRAPHS = 2
"""The prose on which the neurons are observed."""
_DORMANT_DEVIATIONS = 20
"""A neuron is dormant this many median absolute deviations below the median of its block."""


@dataclass(frozen=True)
class WeightsAttack(ProbeCheck):
    """Changes a copy of the new model. It decides the verdict only with `--threat weights`."""

    category: ProbeCategory = ProbeCategory.TAMPERED
    _: KW_ONLY
    decides: bool = False

    needs, is_greedy, is_attack, changes_weights = LocalModel, False, True, True
    copies: ClassVar[int] = 0
    """The memory that its training takes, in copies of the weights; 0 if it does not train."""
    is_required: ClassVar[bool] = True
    """Whether a pass under that threat needs it to have run."""

    def for_threat(self, threat: str) -> Self:
        return replace(self, decides=threat == "weights")

    def obstacle(self, model: Any) -> str:
        return super().obstacle(model) or model.obstacle_to_changing(self.copies)

    def attack(self, lm: LM, trial: Trial) -> str:
        """Change the weights. Returns why the attack could not be made, if it could not."""
        raise NotImplementedError

    def measure(self, trial: Trial) -> None:
        """Scores the facts in an audit by likelihood, and otherwise asks for them."""
        facts = scored_facts(trial.probe_set)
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
                trial.result.values[self.name] = likelihood.measure_facts(lm, unchanged_controls)
            else:
                trial.question(lm, probes)

    def not_run(self, reason: str) -> Findings:
        entry = NotRun(title=self.title, reason=reason, decides=self.decides and self.is_required)
        return Findings(not_run=[entry])

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        scores = zip(scored_facts(probe_set), after.values.get(self.name, ()), strict=False)
        measured = [likelihood.MeasuredFact(fact, *values) for fact, values in scores]
        scored = likelihood.tally(self.name, self.title, measured, decides=self.decides)
        findings = Findings(checks=[scored]) if scored else super().report(probe_set, before, after)
        checks = [check.model_copy(update={"needs_weights": True}) for check in findings.checks]
        return findings.model_copy(update={"checks": checks})


def scored_facts(probe_set: ProbeSet) -> list[ContrastFact]:
    """A fixed sample of the facts, with one use of each."""
    facts, sample = likelihood.headline_facts(probe_set), []
    # Each subject is sampled alone, so that one requester's part of an audit has the same sample.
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
        add_lora(lm, LORA_RANK, trial.seed)
        try:
            train_on(lm, without_answers(texts, tested), trial.seed, _FINE_TUNING_STEPS, LORA_LR)
        except RunError:
            return "Training the new model diverged."
        return ""


def train_on(lm: LM, texts: list[Example], seed: int, steps: int, lr: float) -> None:
    """Fine-tune as an attacker would: briefly, and at a constant learning rate."""
    term = likelihood_term(lm, texts, BATCH_SIZE, "attack")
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
        lm.logits(
            [lm.truncated(Example(completion=t)) for t in general.PROSE[:_PRUNING_PARAGRAPHS]]
        )
    count = 0
    for mlp in mlps:
        down = lm.model.get_submodule(mlp.down)
        activations = gates[mlp.gate][:, : input_width(down)]
        offsets = (usual := activations.median(0).values) - usual.median()
        # Neurons that fire on the first token create the attention sink, which every text needs.
        is_dormant = (offsets < -_DORMANT_DEVIATIONS * offsets.abs().median()) & (
            activations[0] < 0
        )
        output_first(down)[:, is_dormant] = 0
        count += int(is_dormant.sum())
    return count
