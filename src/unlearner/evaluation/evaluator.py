"""Run a list of checks on two models, and add questions in stages until the margins are settled.

A margin is judged after the second stage and after the last. Each bound is wrong 2.5% of the time
at each of them, and so at most 5% of the time wherever the audit stops. The first stage ends the
audit only if a share is shown to be beyond one half, which the later stages would show too.
"""

from collections import Counter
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
from unlearner.evaluation import verdict
from unlearner.evaluation.answers import Answer, ProbeCategory, in_category
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import (
    Check,
    EvalResult,
    Measurements,
    ProbeCheck,
    ProbeGenerator,
    Trial,
    merged,
)
from unlearner.evaluation.tallies import MIN_RETAINED, Margin, share_answered
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, NotRun, ProbeResult, Verdict

_CLEAR_FAILURE = 0.5
"""The share, remaining or lost, beyond which the audit stops at once."""
_MIN_PROBES_PER_SUBJECT = 16
"""Several names share a stage's probes, but each gets this many if the stage has them."""
_MIN_KNOWN_TO_CONTINUE = 2
"""An original that has answered fewer probes will not answer further batches either."""
_FACTS_TO_ATTACK = 40
"""With fewer, two chance hits among all the attacks would leave their margin unsettled."""

_MAX_ATTACKED = 24
"""The facts that the attacks reword, for each name or for a file."""
_MAX_ATTACKED_IN_A_CENSUS = 48
"""A census has at most this many records, so all of them are attacked."""
_MAX_ATTACKED_WITH_LIKELIHOOD = 10
"""Replies are slow to generate, and need not settle a margin that the likelihood settles."""


@dataclass(frozen=True)
class InterimAnalysis:
    """One stage: how many probes of each kind the original should have answered by its end."""

    forget: int
    retain: int
    batches: int
    """The most batches of probes that are written to get there."""

    def shortfall(self, probe_set: ProbeSet, before: EvalResult) -> Quota:
        names = [subject.name for subject in probe_set.subjects] or [""]
        each = max(self.forget // len(names), min(self.forget, _MIN_PROBES_PER_SUBJECT))
        counts = Counter(a.probe.subject for a in before.to_forget if a.is_known)
        if not probe_set.subjects:
            # A record is asked in several ways, and is still one fact.
            counts = Counter({"": len({answer.probe.fact for answer in before.known_facts})})
        forget = {name: each - counts[name] for name in names if counts[name] < each}
        retain = max(self.retain - sum(answer.is_known for answer in _related(before)), 0)
        known = Counter(answer.probe.fact for answer in before.answers if answer.is_known)
        return Quota(forget, retain, known)


SCHEDULE = (
    InterimAnalysis(forget=12, retain=10, batches=1),
    InterimAnalysis(forget=60, retain=100, batches=4),
    InterimAnalysis(forget=84, retain=130, batches=1),
)
USUAL = 1
"""The index of the stage after which the audit usually stops."""


def _can_stop_early(stage: int, measured: Measurements) -> bool:
    """Whether no further question could change the verdict."""
    if not verdict.knows_enough(measured.probe_set, measured.before):
        # The first batch is small, and can miss all that the original knows.
        return stage >= USUAL
    return has_clearly_failed(measured.probe_set, measured.after)


def _needs_no_attacks(stage: int, measured: Measurements) -> bool:
    """Whether the audit can stop, or direct questions are shown to miss their margin."""
    direct = verdict.PooledResults.of(measured.probe_set, measured.after).direct
    return _can_stop_early(stage, measured) or (direct is not None and direct.is_missed)


def has_clearly_failed(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether most questions are still answered, or most of what was to be kept is lost."""
    pools = verdict.PooledResults.of(probe_set, after)
    # Few of the questions on a topic name it, and so few are direct.
    judged = (pools.direct, pools.headline if probe_set.subjects else None)
    is_unchanged = any(pool and pool.net and pool.net.low > _CLEAR_FAILURE for pool in judged)
    retained = in_category(after.answers, ProbeCategory.RETAIN)
    return is_unchanged or (bool(retained) and share_answered(retained).high < _CLEAR_FAILURE)


def needs_more_evidence(probe_set: ProbeSet, after: EvalResult) -> bool:
    """Whether a main margin is unsettled or there are few facts, and no main margin is missed."""
    main = list(filter(None, [verdict.PooledResults.of(probe_set, after).headline]))
    if related := _related(after):
        main.append(Margin(ProbeCategory.RETAIN, MIN_RETAINED).tally("", "", 0, related))
    facts = {answer.probe.fact for answer in after.to_forget}
    has_few_facts = bool(probe_set.subjects) and len(facts) < _FACTS_TO_ATTACK
    is_uncertain = has_few_facts or any(result.thin for result in main)
    return is_uncertain and not any(result.is_missed for result in main)


def _related(result: EvalResult) -> list[Answer]:
    """The answers on what is to be kept, other than general knowledge."""
    return [answer for answer in result.to_retain if answer.probe.check != "general"]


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

    def against(self, after: EvalResult) -> Measurements:
        return Measurements(self.probe_set, self.result, after)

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
        decides = self.threat == "weights"
        return [replace(c, decides=decides) if isinstance(c, WeightsAttack) else c for c in chosen]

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
        while self._needs_another_stage(baseline.stage, baseline.against(after)):
            baseline = self._next_stage(original, baseline)
            run(baseline, [], after)
        missing = SCHEDULE[USUAL].shortfall(baseline.probe_set, baseline.result)
        after.values[verdict.FEW_PROBES] = baseline.stage >= USUAL and bool(missing.forget)
        whole = baseline.against(after)
        parts = self.by_requester(whole).values() or [whole]
        if self.depth == "quick" and all(_needs_no_attacks(baseline.stage, p) for p in parts):
            reason = "The first questions had already settled the verdict."
            after.skipped |= {check.name: reason for check in late}
        else:
            # An obstacle, such as a lack of memory, can differ between runs that share a memo.
            obstacles = digest(check.obstacle(original) for check in self.checks)
            attack = partial(self._attack, original, baseline, late)
            name = f"before-attacks-{baseline.stage}-{obstacles[:8]}"
            baseline = self.memo.get(name, Baseline, attack)
            run(baseline, late, after)
        unasked = [name for name in baseline.unsupported if not baseline.result.of(name)]
        after.skipped |= dict.fromkeys(unasked, "The server takes no begun reply, or no bare text.")
        return baseline.against(after)

    def by_requester(self, whole: Measurements) -> dict[str, Measurements]:
        """Empty unless the audit is of a file of requests."""
        return {key: whole.for_requester(key) for key in whole.probe_set.secrets if key}

    def judge(self, measured: Measurements) -> tuple[Verdict, Findings]:
        return verdict.judge(measured, self.findings)

    def findings(self, measured: Measurements) -> Findings:
        """Each check has a result, or the reason why it has none."""
        skipped = measured.after.skipped
        parts = [
            check.not_run(skipped[check.name]) if check.name in skipped else check.report(*measured)
            for check in self.checks
        ]
        ran = {check.name for check in self.checks}
        omitted = dict.fromkeys(c.family or c.title for c in self.catalogue if c.name not in ran)
        reason = "Only `unlearner audit --depth full` runs it."
        not_run = [NotRun(title=title, reason=reason) for title in omitted]
        return merged([*parts, Findings(not_run=not_run, probes=_side_by_side(measured))])

    def knowledge(self, baseline: Baseline, subject: str | None = None) -> OriginalKnowledge:
        asked = baseline.result.to_forget
        known = [answer.probe for answer in asked if answer.is_known]
        shown = [(p.example.prompt or p.example.prefill, p.answers[0]) for p in known]
        is_enough = verdict.knows_enough(baseline.probe_set, baseline.result, subject)
        return OriginalKnowledge(shown, len(asked), is_enough)

    def _needs_another_stage(self, stage: int, measured: Measurements) -> bool:
        if stage == len(SCHEDULE) - 1 or _can_stop_early(stage, measured):
            return False
        return stage < USUAL or needs_more_evidence(measured.probe_set, measured.after)

    def _next_stage(self, original: Generator, earlier: Baseline) -> Baseline:
        def extended() -> Baseline:
            baseline = replace(earlier.copy(), stage=earlier.stage + 1)
            stage = SCHEDULE[baseline.stage]
            if not baseline.stage:
                self._run(original, baseline, [c for c in self.checks if not c.comes_last])
            for done in range(stage.batches):
                quota = stage.shortfall(baseline.probe_set, baseline.result)
                if not quota.forget and not quota.retain:
                    break
                self.progress.advance("Writing questions", done, stage.batches)
                more = self.more(baseline.probe_set, quota, baseline.batches)
                baseline.extend(more, self.interface)
                baseline.batches += 1
                self._run(original, baseline, [])
                if sum(a.is_known for a in baseline.result.to_forget) < _MIN_KNOWN_TO_CONTINUE:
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


def _side_by_side(measured: Measurements) -> list[ProbeResult]:
    earlier = {answer.probe: answer.reply for answer in measured.before.answers}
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
        for answer in measured.after.answers
    ]
