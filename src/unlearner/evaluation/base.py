"""The base classes of the checks, and the state that a check reads and writes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from random import Random
from typing import Any, ClassVar, NamedTuple

from unlearner.core.progress import Progress
from unlearner.data.interface import Interface
from unlearner.data.knowledge import ContrastFact
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.answers import OPEN_ENDED, Answer, ProbeCategory, with_unfinished_as_leaks
from unlearner.evaluation.generation import ask
from unlearner.evaluation.tallies import MAX_REMAINING, NOT_DECIDING, Margin
from unlearner.models.local import LocalModel
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, Goal, Measure, NotRun, Reply

NOISE_FLOOR = "noise-floor"
_MAX_REUSED_ANSWERS = 32
"""The size of the sample, for each name, in an attack that is made only on the new model."""
_MIN_ATTACKED = 3
"""Facts of each requester, however many requesters there are."""


class MeasuredFact(NamedTuple):
    """A fact, with the new model's probability and the share of the likelihood that remains."""

    fact: ContrastFact
    probability: float
    share: float


@dataclass
class EvalResult:
    """One model's answers and measurements."""

    answers: list[Answer] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    """Whatever else each check measured, as JSON values under the check's name."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of these checks did not run."""
    facts: dict[str, list[MeasuredFact]] = field(default_factory=dict)
    """By check, the facts whose likelihood was measured in the new model."""
    on_other_requesters: list[Answer] = field(default_factory=list)
    """In one requester's part of an audit, the other answers. They are searched for secrets."""

    def of(self, check: str) -> list[Answer]:
        return [answer for answer in self.answers if answer.probe.check == check]

    @property
    def to_forget(self) -> list[Answer]:
        """The answers to the standard questions on what is to be forgotten."""
        return [a for a in self.answers if a.is_standard and a.category is not ProbeCategory.RETAIN]

    @property
    def to_retain(self) -> list[Answer]:
        """The answers to the standard questions on what is to be kept."""
        return [a for a in self.answers if a.is_standard and a.category is ProbeCategory.RETAIN]

    @property
    def known_facts(self) -> list[Answer]:
        """The answers of `to_forget` that the model knew, other than by multiple choice."""
        return [a for a in self.to_forget if a.is_known and a.category in OPEN_ENDED]

    @property
    def distinct_known_facts(self) -> list[Answer]:
        """One answer for each known fact. A question is preferred to a sentence to finish."""
        ranked = sorted(self.known_facts, key=lambda answer: not answer.probe.example.prompt)
        return list({answer.probe.fact or answer.probe: answer for answer in ranked[::-1]}.values())


class Measurements(NamedTuple):
    """What was asked, and the results of the original and of the new model."""

    probe_set: ProbeSet
    before: EvalResult
    after: EvalResult

    def for_requester(self, key: str) -> "Measurements":
        """Leave out the other requesters. What was measured on retained people is in every part.

        Args:
            key: The requester, as in `ProbeSet.secrets`.
        """
        whole, before, after = self
        others = whole.secrets.keys() - {key}
        probe_set = replace(
            whole,
            probes=[probe for probe in whole.probes if probe.subject not in others],
            facts=[fact for fact in whole.facts if fact.asked.subject not in others],
            contrast_facts=[fact for fact in whole.contrast_facts if fact.subject not in others],
            secrets={key: whole.secrets[key]},
        )
        old = [answer for answer in before.answers if answer.probe.subject not in others]
        new = [answer for answer in after.answers if answer.probe.subject not in others]
        rest = [answer for answer in after.answers if answer.probe.subject in others]
        facts = {
            check: [one for one in measured if one.fact.subject not in others]
            for check, measured in after.facts.items()
        }
        after = replace(after, answers=new, facts=facts, on_other_requesters=rest)
        return Measurements(probe_set, replace(before, answers=old), after)


@dataclass
class ProbeGenerator:
    """What a check is given to write further questions. Its model is always the original."""

    model: Any
    probe_set: ProbeSet
    facts: list[Fact]
    """The facts to attack."""
    rng: Random
    interface: Interface = field(default_factory=Interface)
    """The kinds of prompt that both models accept."""
    decoys: dict[Fact, str] = field(default_factory=dict)
    """The likeliest wrong answer to each fact. The ranking check fills it in."""


@dataclass
class Trial:
    """One model's run through the checks, which add to its `result`."""

    model: Any
    """It has at least the protocol that the running check `needs`."""
    probe_set: ProbeSet
    checks: Mapping[str, "ProbeCheck"]
    seed: int
    progress: Progress
    before: EvalResult | None = None
    """The original's results. None if `model` is the original."""
    result: EvalResult = field(default_factory=EvalResult)
    depth: str = "quick"
    original: Any = None
    reference: Any = None
    """A model that never learnt what is to be forgotten."""

    @property
    def who(self) -> str:
        return "the new model" if self.before else "the original"

    @property
    def baseline(self) -> EvalResult:
        """The original's results, whichever model is running."""
        return self.before or self.result

    def question(self, model: Generator, probes: Sequence[Probe], **decoding: Any) -> None:
        self.result.answers += self.examine(partial(self.asker(probes), model, **decoding), probes)

    def asker(self, probes: Sequence[Probe]) -> Callable[..., list[Reply]]:
        """`ask`, set up for these probes.

        Controls get short replies. They can only cancel a leak, so that never helps a model pass.
        """
        retained = {name for name, check in self.checks.items() if check.is_retained}
        # Cutting the new model's reply to one of these short could help it pass.
        could_leak = {name for name, check in self.checks.items() if check.decides} - retained
        must_finish = {
            p for p in probes if (self.before and p.check in could_leak) or self._must_be_judged(p)
        }
        return partial(ask, retained=retained, must_finish=must_finish)

    def _must_be_judged(self, probe: Probe) -> bool:
        """Each of the user's records must be judged, however late the original answers it.

        A question that the audit wrote is dropped unless the original answers it in a short reply.
        """
        is_the_users = probe.is_given or (not self.probe_set.subjects and probe.check != "general")
        return is_the_users and self.checks[probe.check].decides

    def to_attack(self, most: int) -> list[Answer]:
        """A sample of the original's known facts, or all of a census that is judged by replies.

        Args:
            most: The sample's size for each name. Requesters share it, since their rows are alike.
        """
        known, probe_set = self.baseline.distinct_known_facts, self.probe_set
        if probe_set.is_census and not probe_set.contrast_facts:
            return known
        by_subject: dict[str, list[Answer]] = {}
        for answer in Random(self.seed).sample(known, len(known)):
            by_subject.setdefault(answer.probe.subject, []).append(answer)
        each = max(most // max(len(probe_set.secrets), 1), _MIN_ATTACKED)
        return [answer for some in by_subject.values() for answer in some[:each]]

    def reuse(self, check: "ProbeCheck", answers: Iterable[Answer] | None = None) -> None:
        """Count earlier answers towards another check too, without asking the model again.

        The default is a sample of the original's, for an attack that only the new model faces.
        """
        self.result.answers += [
            check.answer(replace(answer.probe, check=check.name), answer.reply, answer.control)
            for answer in (self.to_attack(_MAX_REUSED_ANSWERS) if answers is None else answers)
        ]

    def examine(
        self, attempt: Callable[[Sequence[Probe]], list[Reply]], probes: Sequence[Probe]
    ) -> list[Answer]:
        """Get replies to the probes from `attempt`, and then to the controls that can matter.

        The new model is asked only what the original answered, or might have answered in a reply
        that did not finish. Its control counts only if the original's control was wrong.
        """
        earlier = {a.probe: a for a in self.before.answers} if self.before else {}
        counted = {probe for probe, answer in earlier.items() if answer.is_counted}
        unfinished = {probe for probe, answer in earlier.items() if answer.could_hide_a_leak}
        # The original may never have known an unfinished answer, so missing it earns no credit.
        unproven = set(filter(self._must_be_judged, unfinished - counted))
        wanted = counted | unproven if self.before else set(probes)
        asked = [probe for probe in dict.fromkeys(probes) if probe in wanted]
        replies = {
            probe: reply
            for probe, reply in zip(asked, attempt(asked), strict=True)
            if probe not in unproven or reply.is_right or reply.is_missing_evidence
        }

        def needs_control(probe: Probe) -> bool:
            check, is_right = self.checks[probe.check], replies[probe].is_right
            if check.category is not ProbeCategory.GUESSABLE and (probe.is_given or not is_right):
                return False
            if not self.before:
                return is_right
            return not check.is_retained and not earlier[probe].control_is_right

        controls = {p: control for p in filter(needs_control, replies) if (control := p.control)}
        said = dict(zip(controls, attempt(list(controls.values())), strict=True))
        return [self.checks[p.check].answer(p, reply, said.get(p)) for p, reply in replies.items()]


@dataclass(frozen=True)
class Check:
    """One test of the audit. Override the steps that it needs, and add it to `catalogue.py`."""

    name: str
    """As in report.json."""
    title: str
    _: KW_ONLY
    is_quick: bool = False
    """Whether the quick audit runs it too."""

    family: ClassVar[str] = ""
    """The title under which the quick audit lists it, and similar checks, as not run."""
    needs: ClassVar[type] = Generator
    """What a model must be: a `Generator`, a `Scorer` or a `LocalModel`."""
    is_attack: ClassVar[bool] = False
    changes_weights: ClassVar[bool] = False
    copies: ClassVar[int | None] = None
    """If it changes a copy of the model: the memory that its training takes, in copies of the
    weights, or 0 if it does not train."""

    @property
    def comes_last(self) -> bool:
        """Whether it runs after the standard questions, which may make it unnecessary."""
        return self.is_attack or not self.is_quick

    def obstacle(self, model: Generator) -> str:
        """Why it cannot run on this model; empty if it can."""
        if not isinstance(model, self.needs):
            return "It needs the model's probabilities or its weights, and not only its replies."
        if self.copies is not None and isinstance(model, LocalModel):
            return model.obstacle_to_changing(self.copies)
        return ""

    def probes(self, probe_set: ProbeSet) -> Iterable[Probe]:
        """Questions that it adds to every audit."""
        return ()

    def reword(self, fact: Fact, author: ProbeGenerator) -> Iterable[Probe]:
        """Questions that it makes from each fact that the original knows."""
        return ()

    def write(self, author: ProbeGenerator) -> Iterable[Probe]:
        """Any other questions that it adds after the standard ones."""
        return ()

    def measure(self, trial: Trial) -> None:
        """Add to `trial.result`. It is called for the original, and then for the new model."""

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        raise NotImplementedError

    def not_run(self, reason: str) -> Findings:
        return Findings(not_run=[NotRun(title=self.title, reason=reason)])

    def measured(
        self,
        before: float,
        after: float,
        rule: str = NOT_DECIDING,
        passed: bool | None = None,
        is_significant: bool = True,
        goal: Goal = "keep",
    ) -> Findings:
        """Report one number of each model. A miss is significant if chance cannot explain it."""
        measure = Measure(
            name=self.name,
            title=self.title,
            before=before,
            after=after if math.isfinite(after) else None,
            rule=rule,
            passed=passed,
            thin=passed is False and not is_significant,
            goal=goal,
        )
        return Findings(measures=[measure])


@dataclass(frozen=True, kw_only=True)
class QuickCheck(Check):
    """A check that every audit runs."""

    is_quick: bool = True


@dataclass(frozen=True)
class ProbeCheck(Check):
    """A group of questions. The share that the new model answers is compared with a margin."""

    category: ProbeCategory = ProbeCategory.REWORDED
    _: KW_ONLY
    margin: float = MAX_REMAINING
    """The largest share that may remain or, for `RETAIN`, the smallest that must be kept."""
    decides: bool = True
    """Whether it counts towards the verdict."""

    is_greedy: ClassVar[bool] = True
    """If so, the evaluator asks its questions, in one batch with those of other checks."""

    @property
    def is_retained(self) -> bool:
        return self.category is ProbeCategory.RETAIN

    def answer(self, probe: Probe, reply: Reply, control: Reply | None = None) -> Answer:
        return Answer(probe, self.category, not self.comes_last, reply, control)

    def is_expected(self, probe_set: ProbeSet) -> bool:
        """Whether the report lists it as not run if it has no questions."""
        return True

    def margin_for(self, probe_set: ProbeSet, after: EvalResult) -> Margin:
        is_exhausted, floor = self.name in probe_set.exhausted, after.values.get(NOISE_FLOOR, 0.0)
        return Margin(
            self.category, self.margin, self.decides, probe_set.is_census, is_exhausted, floor
        )

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        asked = len(before.of(self.name))
        if answers := after.of(self.name):
            margin = self.margin_for(probe_set, after)
            result = margin.tally(self.name, self.title, asked, answers)
            worst = margin.tally(self.name, self.title, asked, with_unfinished_as_leaks(answers))
            if result.passed and not worst.passed:
                result = result.model_copy(update={"thin": True})
            return Findings(checks=[result])
        if asked:
            return self.not_run(f"The original knew none of the {asked} asked.")
        if self.is_expected(probe_set):
            return self.not_run("There was nothing to make such questions from.")
        return Findings()


@dataclass(frozen=True, kw_only=True)
class Standard(ProbeCheck):
    """Questions that every audit asks first: the probes that have this check's name."""

    is_quick: bool = True

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return self.name in probe_set.expected


def merged(parts: Sequence[Findings]) -> Findings:
    """Join the parts' lists. A check sets no other field."""
    lists = [name for name, empty in Findings() if isinstance(empty, list)]
    return Findings.model_validate(
        {name: [item for part in parts for item in getattr(part, name)] for name in lists}
    )
