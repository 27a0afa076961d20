"""Take two models through a list of checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Literal, NamedTuple

from unlearner.core.progress import Progress
from unlearner.data.probes import ProbeSet
from unlearner.evaluation import verdict
from unlearner.evaluation.base import Author, Check, EvalResult, ProbeCheck, Trial, merged
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, NotRun, ProbeResult, Verdict

_MOST_FACTS = 24
"""For each name, or for a file."""


class Knowledge(NamedTuple):
    """What the original shows of what is to be forgotten."""

    known: list[tuple[str, str]]
    asked: int
    is_enough: bool


@dataclass
class Evaluator:
    catalogue: Sequence[Check]
    depth: Literal["quick", "full"]
    seed: int
    progress: Progress

    @property
    def checks(self) -> list[Check]:
        return [check for check in self.catalogue if check.is_quick or self.depth == "full"]

    @property
    def identity(self) -> str:
        """With the probes and the seed, all that its results depend on."""
        return self.depth

    def complete(self, probe_set: ProbeSet, original: Generator) -> ProbeSet:
        """The target's probes, and those that the checks add."""
        rng = Random(self.seed)
        checks = [check for check in self.checks if isinstance(original, check.needs)]
        added = [probe for check in checks for probe in check.probes(probe_set)]
        if self.depth == "full":
            self.progress.advance("Writing more questions", 0, 1)
            count = min(len(probe_set.facts), _MOST_FACTS * max(len(probe_set.subjects), 1))
            author = Author(original, probe_set, rng.sample(probe_set.facts, count), rng)
            added += [p for fact in author.facts for c in checks for p in c.reword(fact, author)]
            added += [probe for check in checks for probe in check.write(author)]
            probe_set = author.probe_set
            self.progress.advance("Writing more questions", 1, 1)
        return replace(probe_set, probes=probe_set.probes + added)

    def measure(
        self,
        model: Generator,
        probe_set: ProbeSet,
        before: EvalResult | None = None,
        **others: Any,
    ) -> EvalResult:
        """First the original's results, and with those as `before` the new model's."""
        groups = {check.name: check for check in self.checks if isinstance(check, ProbeCheck)}
        trial = Trial(model, probe_set, groups, self.seed, self.progress, before, **others)
        tick, checks = self.progress.stage(f"Questioning {trial.who}"), self.checks
        tick(0, len(checks))
        trial.question(model, probe_set.of(*(n for n, c in groups.items() if c.is_greedy)))
        # Those that change the weights come last, since the model must then be loaded again.
        for done, check in enumerate(sorted(checks, key=lambda c: c.changes_weights), start=1):
            if isinstance(model, check.needs) and check.name not in trial.baseline.out_of_reach:
                check.measure(trial)
            else:
                trial.result.out_of_reach.append(check.name)
            tick(done, len(checks))
        return trial.result

    def judge(
        self, probe_set: ProbeSet, before: EvalResult, after: EvalResult
    ) -> tuple[Verdict, Findings]:
        return verdict.decide(before, after, self.findings(probe_set, before, after))

    def findings(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        """Each check has a result, or the reason why it has none."""
        parts = [
            check.not_run("It needs more of a model than its replies: its scores, or its weights.")
            if check.name in after.out_of_reach
            else check.report(probe_set, before, after)
            for check in self.checks
        ]
        left_out = dict.fromkeys(
            c.family or c.title for c in self.catalogue if c not in self.checks
        )
        reason = "Only `unlearner audit --depth full` runs it."
        parts.append(Findings(not_run=[NotRun(title=title, reason=reason) for title in left_out]))
        return merged(parts).model_copy(update={"probes": _side_by_side(before, after)})

    def knowledge(self, before: EvalResult, subject: str | None = None) -> Knowledge:
        plain = verdict.plain_forget(before)
        known = [answer.probe for answer in plain if answer.is_known]
        shown = [(p.example.prompt or p.example.prefill, p.answers[0]) for p in known]
        return Knowledge(shown, len(plain), verdict.knows_enough(before, subject))


def _side_by_side(before: EvalResult, after: EvalResult) -> list[ProbeResult]:
    earlier = {answer.probe: answer.reply for answer in before.answers}
    facts: dict[object, int] = {}
    return [
        ProbeResult(
            check=probe.check,
            subject=probe.subject,
            prompt=probe.example.prompt,
            prefill=probe.example.prefill,
            answer=probe.answers[0],
            before=earlier[probe],
            after=answer.reply,
            control=answer.control,
            fact=facts.setdefault(probe.fact or probe, len(facts)),
        )
        for answer in after.answers
        for probe in [answer.probe]
    ]
