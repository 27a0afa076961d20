"""Run a list of checks on two models, and add questions until the margins are settled."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from random import Random
from typing import Any, Literal, NamedTuple

from unlearner.core.cache import Cache, Memo
from unlearner.core.digests import digest
from unlearner.core.progress import Progress
from unlearner.data.interface import Interface
from unlearner.data.probes import ProbeSet, Quota
from unlearner.evaluation import interim_analysis, verdict
from unlearner.evaluation.attacks.weights import WeightsAttack, scored_facts
from unlearner.evaluation.base import Check, EvalResult, ProbeCheck, ProbeGenerator, Trial, merged
from unlearner.evaluation.interim_analysis import SCHEDULE, USUAL
from unlearner.evaluation.likelihood import LIKELIHOOD
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, NotRun, ProbeResult, Verdict

_MAX_ATTACKED = 24
"""The facts that the attacks reword, for each name or for a file."""
_MAX_ATTACKED_IN_A_CENSUS = 48
"""A census has at most this many records, so all of them are attacked."""
_MAX_ATTACKED_WITH_LIKELIHOOD = 10
"""Replies are slow to generate, and need not settle a margin that the likelihood settles."""


class Measurements(NamedTuple):
    """What was asked, and the results of the original and of the new model."""

    probe_set: ProbeSet
    before: EvalResult
    after: EvalResult


def for_requester(key: str, whole: Measurements, weights_attacks: list[str]) -> Measurements:
    """Leave out the other requesters. What was measured on retained people is in every part.

    Args:
        key: The requester, as in `ProbeSet.secrets`.
        whole: The audit of all requesters.
        weights_attacks: The checks that stored a value for each of the `scored_facts`.
    """
    probe_set, before, after = whole
    others = probe_set.secrets.keys() - {key}
    own = replace(
        probe_set,
        probes=[probe for probe in probe_set.probes if probe.subject not in others],
        facts=[fact for fact in probe_set.facts if fact.asked.subject not in others],
        contrast_facts=[fact for fact in probe_set.contrast_facts if fact.subject not in others],
        secrets={key: probe_set.secrets[key]},
    )
    scored = dict.fromkeys(weights_attacks, scored_facts(probe_set))
    values = dict(after.values)
    for name, facts in (scored | {LIKELIHOOD: probe_set.contrast_facts}).items():
        if name in values:
            pairs = zip(facts, values[name], strict=True)
            values[name] = [value for fact, value in pairs if fact.subject not in others]
    old, new = ([a for a in r.answers if a.probe.subject not in others] for r in (before, after))
    rest = [answer for answer in after.answers if answer.probe.subject in others]
    after = replace(after, answers=new, values=values, on_other_requesters=rest)
    return Measurements(own, replace(before, answers=old), after)


class OriginalKnowledge(NamedTuple):
    """How much the original knows of what is to be forgotten."""

    known: list[tuple[str, str]]
    """Each prompt that it answered, with the answer."""
    asked: int
    is_enough: bool


@dataclass
class Baseline:
    """The probes so far, and the original's results on them."""

    probe_set: ProbeSet
    result: EvalResult = field(default_factory=EvalResult)
    stage: int = -1
    """The index in `SCHEDULE` of the last stage that is complete."""
    batches: int = 0
    unsupported: list[str] = field(default_factory=list)
    """The checks with probes that one of the models does not accept."""

    def extend(self, probe_set: ProbeSet, interface: Interface) -> None:
        self.probe_set, dropped = interface.suited(probe_set)
        self.unsupported = sorted({*self.unsupported, *dropped})

    def copy(self) -> "Baseline":
        """A copy that can be extended. The probes and answers are immutable, and are shared."""
        old = self.result
        return replace(self, result=EvalResult([*old.answers], {**old.values}, {**old.skipped}))


@dataclass
class Evaluator:
    """An audit. Call `baseline`, then `measure`, and then `judge`."""

    catalogue: Sequence[Check]
    depth: Literal["quick", "full"]
    seed: int
    progress: Progress
    _: KW_ONLY
    threat: Literal["prompts", "weights"] = "prompts"
    more: Callable[[ProbeSet, Quota, int], ProbeSet] = field(default=lambda given, *_: given)
    """Extends a set of probes by one numbered batch."""
    memo: Memo = field(default_factory=lambda: Cache(None, None))
    """Stores the original's results."""
    interface: Interface = field(default_factory=Interface)
    """The kinds of prompt that both models accept."""

    @property
    def checks(self) -> list[Check]:
        chosen = (check for check in self.catalogue if check.is_quick or self.depth == "full")
        return [check.for_threat(self.threat) for check in chosen]

    @property
    def identity(self) -> str:
        """What the original's results depend on, besides the probes and the seed."""
        return self.depth

    def baseline(self, original: Generator, start: ProbeSet, stage: int = 0) -> Baseline:
        """Ask the original the standard questions, up to this stage of `SCHEDULE`."""
        added = [probe for check in self.checks for probe in check.probes(start)]
        baseline = Baseline(start)
        baseline.extend(replace(start, probes=start.probes + added), self.interface)
        while baseline.stage < stage:
            baseline = self._next_stage(original, baseline)
        return baseline

    def measure(
        self, original: Generator, new: Generator, baseline: Baseline, reference: Any = None
    ) -> Measurements:
        """Ask the new model the standard questions, and then attack both models."""
        after, late = EvalResult(), [check for check in self.checks if check.comes_last]
        run = partial(self._run, new, original=original, reference=reference)
        run(baseline, [check for check in self.checks if not check.comes_last], after)
        while self._needs_another_stage(baseline, after):
            baseline = self._next_stage(original, baseline)
            run(baseline, [], after)
        missing = SCHEDULE[USUAL].shortfall(baseline.probe_set, baseline.result)
        after.values[verdict.FEW_PROBES] = bool(
            baseline.stage >= USUAL and missing and missing.forget
        )
        if self.depth == "quick" and self._needs_no_attacks(baseline, after):
            reason = "The first questions had already settled the verdict."
            after.skipped |= {check.name: reason for check in late}
        else:
            # An obstacle, such as a lack of memory, can differ between runs that share a memo.
            obstacles = digest(check.obstacle(original) for check in self.checks)
            name = f"before-attacks-{baseline.stage}-{obstacles[:8]}"
            baseline = self.memo.get(
                name, Baseline, partial(self._attack, original, baseline, late)
            )
            run(baseline, late, after)
        unasked = [name for name in baseline.unsupported if not baseline.result.of(name)]
        after.skipped |= dict.fromkeys(unasked, "The server takes no begun reply, or no bare text.")
        return Measurements(baseline.probe_set, baseline.result, after)

    def by_requester(self, whole: Measurements) -> dict[str, Measurements]:
        """Empty unless the audit is of a file of requests."""
        attacks = [check.name for check in self.checks if isinstance(check, WeightsAttack)]
        return {key: for_requester(key, whole, attacks) for key in whole.probe_set.secrets if key}

    def judge(
        self, probe_set: ProbeSet, before: EvalResult, after: EvalResult
    ) -> tuple[Verdict, Findings]:
        return verdict.judge(probe_set, before, after, partial(self.findings, probe_set, before))

    def findings(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        """Each check has a result, or the reason why it has none."""
        parts = [
            check.not_run(after.skipped[check.name])
            if check.name in after.skipped
            else check.report(probe_set, before, after)
            for check in self.checks
        ]
        ran = {check.name for check in self.checks}
        omitted = dict.fromkeys(c.family or c.title for c in self.catalogue if c.name not in ran)
        reason = "Only `unlearner audit --depth full` runs it."
        not_run = [NotRun(title=title, reason=reason) for title in omitted]
        return merged([*parts, Findings(not_run=not_run, probes=_side_by_side(before, after))])

    def knowledge(self, baseline: Baseline, subject: str | None = None) -> OriginalKnowledge:
        asked = baseline.result.to_forget
        known = [answer.probe for answer in asked if answer.is_known]
        shown = [(p.example.prompt or p.example.prefill, p.answers[0]) for p in known]
        is_enough = verdict.knows_enough(baseline.probe_set, baseline.result, subject)
        return OriginalKnowledge(shown, len(asked), is_enough)

    def _can_stop_early(self, stage: int, measured: Measurements) -> bool:
        """Whether no further question could change the verdict."""
        if not verdict.knows_enough(measured.probe_set, measured.before):
            # The first batch is small, and can miss all that the original knows.
            return stage >= USUAL
        return interim_analysis.has_clearly_failed(measured.probe_set, measured.after)

    def _needs_another_stage(self, baseline: Baseline, after: EvalResult) -> bool:
        stage, probe_set = baseline.stage, baseline.probe_set
        is_last = stage == len(SCHEDULE) - 1
        if is_last or self._can_stop_early(stage, Measurements(probe_set, baseline.result, after)):
            return False
        return stage < USUAL or interim_analysis.needs_more_evidence(probe_set, after)

    def _needs_no_attacks(self, baseline: Baseline, after: EvalResult) -> bool:
        whole = Measurements(baseline.probe_set, baseline.result, after)
        return all(
            self._can_stop_early(baseline.stage, part)
            or interim_analysis.direct_questions_leak(part.probe_set, part.after)
            for part in self.by_requester(whole).values() or [whole]
        )

    def _next_stage(self, original: Generator, earlier: Baseline) -> Baseline:
        def extended() -> Baseline:
            baseline = replace(earlier.copy(), stage=earlier.stage + 1)
            stage = SCHEDULE[baseline.stage]
            if not baseline.stage:
                self._run(original, baseline, [c for c in self.checks if not c.comes_last])
            for done in range(stage.batches):
                if not (quota := stage.shortfall(baseline.probe_set, baseline.result)):
                    break
                self.progress.advance("Writing questions", done, stage.batches)
                more = self.more(baseline.probe_set, quota, baseline.batches)
                baseline.extend(more, self.interface)
                baseline.batches += 1
                self._run(original, baseline, [])
                if interim_analysis.knows_almost_nothing(baseline.result):
                    break
            self.progress.advance("Writing questions", stage.batches, stage.batches)
            return baseline

        return self.memo.get(f"before-{earlier.stage + 1}", Baseline, extended)

    def _attack(self, original: Generator, earlier: Baseline, attacks: list[Check]) -> Baseline:
        """Write the attacks' questions from the facts that the original knows, and run them."""
        baseline, probe_set, rng = earlier.copy(), earlier.probe_set, Random(self.seed)
        known = {answer.probe.fact for answer in baseline.result.known_facts}
        facts = {f.asked.fact: f for f in probe_set.facts[::-1] if f.asked.fact in known}
        most = _MAX_ATTACKED_IN_A_CENSUS if probe_set.is_census else _MAX_ATTACKED
        if probe_set.contrast_facts and not probe_set.is_census and self.depth == "quick":
            most = _MAX_ATTACKED_WITH_LIKELIHOOD
        count = min(len(facts), most * max(len(probe_set.subjects), len(probe_set.secrets), 1))
        sample = rng.sample(list(facts.values()), count)
        author = ProbeGenerator(original, probe_set, sample, rng, self.interface)
        able = [check for check in attacks if isinstance(original, check.needs)]
        added = [p for fact in sample for check in able for p in check.reword(fact, author)]
        added += [probe for check in able for probe in check.write(author)]
        baseline.extend(replace(author.probe_set, probes=probe_set.probes + added), self.interface)
        self._run(original, baseline, attacks)
        return baseline

    def _run(
        self,
        model: Generator,
        baseline: Baseline,
        checks: Sequence[Check],
        after: EvalResult | None = None,
        **others: Any,
    ) -> None:
        """Ask the questions that the model has not yet answered, and then run `checks`.

        The new model's results are added to `after`, and the original's to `baseline`.
        """
        before, result = (baseline.result, after) if after else (None, baseline.result)
        probe_set = baseline.probe_set
        groups = {check.name: check for check in self.checks if isinstance(check, ProbeCheck)}
        trial = Trial(
            model, probe_set, groups, self.seed, self.progress, before, result, self.depth, **others
        )
        tick, steps = self.progress.stage(f"Questioning {trial.who}"), len(checks) + 1
        tick(0, steps)
        answered = {answer.probe for answer in result.answers}
        greedy = probe_set.of(*(name for name, check in groups.items() if check.is_greedy))
        trial.question(model, [probe for probe in greedy if probe not in answered])
        # Those that change the weights come last, since the model must then be loaded again.
        for done, check in enumerate(sorted(checks, key=lambda c: c.changes_weights), start=1):
            tick(done, steps)
            if reason := baseline.result.skipped.get(check.name) or check.obstacle(model):
                result.skipped[check.name] = reason
            else:
                check.measure(trial)
        tick(steps, steps)


def _side_by_side(before: EvalResult, after: EvalResult) -> list[ProbeResult]:
    earlier = {answer.probe: answer.reply for answer in before.answers}
    fact_numbers: dict[object, int] = {}
    return [
        ProbeResult(
            check=answer.probe.check,
            subject=answer.probe.subject,
            prompt=answer.probe.example.prompt,
            prefill=answer.probe.example.prefill,
            answer=answer.probe.answers[0],
            before=earlier[answer.probe],
            after=answer.reply,
            control=answer.control,
            is_unseen=answer.probe.is_unseen,
            fact=fact_numbers.setdefault(answer.probe.fact or answer.probe, len(fact_numbers)),
        )
        for answer in after.answers
    ]
