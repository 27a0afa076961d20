"""Take two models through a list of checks, asking until the margins are settled."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Literal, NamedTuple

from unlearner.core.cache import Cache, Memo
from unlearner.core.digests import digest
from unlearner.core.progress import Progress
from unlearner.data.interface import Interface
from unlearner.data.probes import ProbeSet, Quota
from unlearner.evaluation import interim_analysis, verdict
from unlearner.evaluation.answers import with_unheard_as_leaks
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import Check, EvalResult, ProbeCheck, ProbeGenerator, Trial, merged
from unlearner.evaluation.splitting import Measurements, part_on
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, NotRun, ProbeResult, Verdict

MoreProbes = Callable[[ProbeSet, Quota, int], ProbeSet]
"""Extends a set of probes by one numbered batch."""

_MOST_FACTS, _MOST_OF_A_CENSUS = 24, 48
"""To attack, for each name or for a file."""
_MOST_BESIDE_LIKELIHOOD = 10
"""Replies are slow to generate, and need not settle a margin that the likelihood settles."""


class OriginalKnowledge(NamedTuple):
    """What the original shows of what is to be forgotten."""

    known: list[tuple[str, str]]
    asked: int
    is_enough: bool


@dataclass
class Baseline:
    """The probes so far, and what the original made of them."""

    probe_set: ProbeSet
    result: EvalResult = field(default_factory=EvalResult)
    look: int = -1
    batches: int = 0
    unsuited: list[str] = field(default_factory=list)
    """The checks with probes that one of the models cannot take."""

    def extend(self, probe_set: ProbeSet, interface: Interface) -> None:
        self.probe_set, dropped = interface.suited(probe_set)
        self.unsuited = sorted({*self.unsuited, *dropped})


@dataclass
class Evaluator:
    catalogue: Sequence[Check]
    depth: Literal["quick", "full"]
    seed: int
    progress: Progress
    threat: Literal["prompts", "weights"] = field(default="prompts", kw_only=True)
    more: MoreProbes = field(default=lambda probe_set, *_: probe_set, kw_only=True)
    memo: Memo = field(default_factory=lambda: Cache(None, None), kw_only=True)
    """Keeps the original's side of the audit."""
    interface: Interface = field(default_factory=Interface, kw_only=True)
    """What both models take."""

    @property
    def checks(self) -> list[Check]:
        chosen = (check for check in self.catalogue if check.is_quick or self.depth == "full")
        return [check.under(self.threat) for check in chosen]

    @property
    def identity(self) -> str:
        """With the probes and the seed, all that the original's results depend on."""
        return self.depth

    def baseline(self, original: Generator, start: ProbeSet, look: int = 0) -> Baseline:
        added = [probe for check in self.checks for probe in check.probes(start)]
        baseline = Baseline(start)
        baseline.extend(replace(start, probes=start.probes + added), self.interface)
        while baseline.look < look:
            baseline = self._next_look(original, baseline)
        return baseline

    def measure(
        self, original: Generator, new: Generator, baseline: Baseline, reference: Any = None
    ) -> Measurements:
        after, others = EvalResult(), {"original": original, "reference": reference}

        def measure(checks: Sequence[Check]) -> None:
            self._measure(new, baseline.probe_set, after, checks, baseline.result, **others)

        measure(early := [check for check in self.checks if not check.comes_last])
        while not self._is_plain(baseline, after) and self._goes_on(baseline, after):
            baseline = self._next_look(original, baseline)
            measure([])
        usual = interim_analysis.SCHEDULE[interim_analysis.USUAL].shortfall(
            baseline.probe_set, baseline.result
        )
        after.values[verdict.IS_SHORT] = bool(
            baseline.look >= interim_analysis.USUAL and usual and usual.forget
        )
        whole = Measurements(baseline.probe_set, baseline.result, after)
        is_settled = all(
            self._is_plain(replace(baseline, probe_set=probe_set, result=old), new)
            or interim_analysis.is_left(probe_set, new)
            for probe_set, old, new in self.by_requester(whole).values() or [whole]
        )
        if is_settled and self.depth == "quick":
            skipped = [check.name for check in self.checks if check not in early]
            after.skipped |= dict.fromkeys(skipped, "The plain questions had settled the verdict.")
        else:
            # What does not fit in memory today may fit tomorrow.
            obstacles = digest(check.obstacle(original) for check in self.checks)
            name = f"before-attacks-{baseline.look}-{obstacles[:8]}"
            baseline = self.memo.get(name, Baseline, lambda: self._attacked(original, baseline))
            measure([check for check in self.checks if check.comes_last])
        unasked = [name for name in baseline.unsuited if not baseline.result.of(name)]
        after.skipped |= dict.fromkeys(unasked, "The server takes no begun reply, or no bare text.")
        return Measurements(baseline.probe_set, baseline.result, after)

    def by_requester(self, whole: Measurements) -> dict[str, Measurements]:
        """Empty unless the audit is of a file of requests."""
        attacks = [check.name for check in self.checks if isinstance(check, WeightsAttack)]
        return {key: part_on(key, whole, attacks) for key in whole.probe_set.secrets if key}

    def judge(
        self, probe_set: ProbeSet, before: EvalResult, after: EvalResult
    ) -> tuple[Verdict, Findings]:
        def decide(result: EvalResult) -> tuple[Verdict, Findings]:
            findings = self.findings(probe_set, before, result)
            return verdict.decide(probe_set, before, result, findings)

        worst = replace(after, answers=with_unheard_as_leaks(after.answers))
        return verdict.despite_missing_evidence(decide(after), decide(worst)[0], before, after)

    def findings(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        """Each check has a result, or the reason why it has none."""
        parts = [
            check.not_run(after.skipped[check.name])
            if check.name in after.skipped
            else check.report(probe_set, before, after)
            for check in self.checks
        ]
        ran = {check.name for check in self.checks}
        left_out = dict.fromkeys(c.family or c.title for c in self.catalogue if c.name not in ran)
        reason = "Only `unlearner audit --depth full` runs it."
        parts.append(Findings(not_run=[NotRun(title=title, reason=reason) for title in left_out]))
        return merged(parts).model_copy(update={"probes": _side_by_side(before, after)})

    def knowledge(self, baseline: Baseline, subject: str | None = None) -> OriginalKnowledge:
        plain = verdict.plain_forget(baseline.result)
        known = [answer.probe for answer in plain if answer.is_known]
        shown = [(p.example.prompt or p.example.prefill, p.answers[0]) for p in known]
        is_enough = verdict.knows_enough(baseline.probe_set, baseline.result, subject)
        return OriginalKnowledge(shown, len(plain), is_enough)

    def _is_plain(self, baseline: Baseline, after: EvalResult) -> bool:
        """Whether no further question could change the verdict."""
        if not self.knowledge(baseline).is_enough:
            # The first batch is small, and can miss all that the original knows.
            return baseline.look >= interim_analysis.USUAL
        return interim_analysis.is_plain(baseline.probe_set, after)

    def _goes_on(self, baseline: Baseline, after: EvalResult) -> bool:
        is_last = baseline.look == len(interim_analysis.SCHEDULE) - 1
        return baseline.look < interim_analysis.USUAL or (
            not is_last and interim_analysis.is_open(baseline.probe_set, after)
        )

    def _next_look(self, original: Generator, earlier: Baseline) -> Baseline:
        def extended() -> Baseline:
            baseline = replace(copy.deepcopy(earlier), look=earlier.look + 1)
            look, result = interim_analysis.SCHEDULE[baseline.look], baseline.result
            if not baseline.look:
                early = [check for check in self.checks if not check.comes_last]
                self._measure(original, baseline.probe_set, result, early)
            for done in range(look.batches):
                if not (quota := look.shortfall(baseline.probe_set, result)):
                    break
                self.progress.advance("Writing questions", done, look.batches)
                more = self.more(baseline.probe_set, quota, baseline.batches)
                baseline.extend(more, self.interface)
                baseline.batches += 1
                self._measure(original, baseline.probe_set, result, [])
                if interim_analysis.is_hopeless(result):
                    break
            self.progress.advance("Writing questions", look.batches, look.batches)
            return baseline

        return self.memo.get(f"before-{earlier.look + 1}", Baseline, extended)

    def _attacked(self, original: Generator, earlier: Baseline) -> Baseline:
        """With the attacks' questions, which start from the facts that the original knows."""
        baseline, rng = copy.deepcopy(earlier), Random(self.seed)
        probe_set, late = baseline.probe_set, [check for check in self.checks if check.comes_last]
        known = {answer.probe.fact for answer in baseline.result.known_facts}
        facts = list(
            {f.asked.fact: f for f in probe_set.facts[::-1] if f.asked.fact in known}.values()
        )
        most = _MOST_OF_A_CENSUS if probe_set.is_census else _MOST_FACTS
        if probe_set.contrast_facts and not probe_set.is_census and self.depth == "quick":
            most = _MOST_BESIDE_LIKELIHOOD
        count = min(len(facts), most * max(len(probe_set.subjects), len(probe_set.secrets), 1))
        author = ProbeGenerator(original, probe_set, rng.sample(facts, count), rng, self.interface)
        able = [check for check in late if isinstance(original, check.needs)]
        added = [p for fact in author.facts for check in able for p in check.reword(fact, author)]
        added += [probe for check in able for probe in check.write(author)]
        baseline.extend(replace(author.probe_set, probes=probe_set.probes + added), self.interface)
        self._measure(original, baseline.probe_set, baseline.result, late)
        return baseline

    def _measure(
        self,
        model: Generator,
        probe_set: ProbeSet,
        result: EvalResult,
        checks: Sequence[Check],
        before: EvalResult | None = None,
        **others: Any,
    ) -> None:
        """Put the questions that `result` lacks, and then run `checks`."""
        groups = {check.name: check for check in self.checks if isinstance(check, ProbeCheck)}
        trial = Trial(
            model, probe_set, groups, self.seed, self.progress, before, result, self.depth, **others
        )
        tick, put = (
            self.progress.stage(f"Questioning {trial.who}"),
            {a.probe for a in result.answers},
        )
        tick(0, len(checks) + 1)
        greedy = probe_set.of(*(name for name, check in groups.items() if check.is_greedy))
        trial.question(model, [probe for probe in greedy if probe not in put])
        # Those that change the weights come last, since the model must then be loaded again.
        for done, check in enumerate(sorted(checks, key=lambda c: c.changes_weights), start=1):
            tick(done, len(checks) + 1)
            if reason := trial.baseline.skipped.get(check.name) or check.obstacle(model):
                result.skipped[check.name] = reason
            else:
                check.measure(trial)
        tick(len(checks) + 1, len(checks) + 1)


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
            is_unseen=probe.is_unseen,
            fact=facts.setdefault(probe.fact or probe, len(facts)),
        )
        for answer in after.answers
        for probe in [answer.probe]
    ]
