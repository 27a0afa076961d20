"""What the attacks that change a model's weights have in common."""

from dataclasses import KW_ONLY, dataclass, replace
from random import Random
from typing import Any, ClassVar, Self

from unlearner.data.knowledge import ContrastFact
from unlearner.data.probes import ProbeSet
from unlearner.evaluation import likelihood
from unlearner.evaluation.answers import ProbeCategory
from unlearner.evaluation.base import EvalResult, ProbeCheck, Trial
from unlearner.models import LM
from unlearner.models.protocols import Weights
from unlearner.report.schema import Findings, NotRun

_MAX_SCORED = 40
"""Facts for each subject. They are scored again after each attack."""


@dataclass(frozen=True)
class WeightsAttack(ProbeCheck):
    """Changes a copy of the new model. It decides the verdict only with `--threat weights`."""

    category: ProbeCategory = ProbeCategory.TAMPERED
    _: KW_ONLY
    decides: bool = False

    needs, is_greedy, is_attack, changes_weights = Weights, False, True, True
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
