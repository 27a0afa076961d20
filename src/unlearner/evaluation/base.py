"""What a check is, and what it is given."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from random import Random
from typing import Any, ClassVar, Literal, Self

from unlearner.core.progress import Progress
from unlearner.data.interface import Interface
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.answers import Answer, ProbeCategory, ask, with_unheard_as_leaks
from unlearner.evaluation.tallies import MOST_LEFT, Margin, tally
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, Label, Measure, NotRun, Reply

NOISE_FLOOR = "noise-floor"
UNDECISIVE = "It does not decide the verdict."
_MOST_CARRIED_OVER = 32
_FEWEST_ATTACKED = 3
"""Facts of each requester, however many requesters there are."""


@dataclass
class EvalResult:
    """What one model made of the checks."""

    answers: list[Answer] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    """By the name of the check, whatever else it measured, as plain JSON."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of these checks did not run."""
    overheard: list[Answer] = field(default_factory=list)
    """The answers on the run's other requesters. They are only searched for secrets."""

    def of(self, check: str) -> list[Answer]:
        return [answer for answer in self.answers if answer.probe.check == check]

    @property
    def known_facts(self) -> list[Answer]:
        """The plain questions on what is to be forgotten whose answers it wrote out."""
        written = (ProbeCategory.DIRECT, ProbeCategory.REWORDED)
        return [a for a in self.answers if a.is_plain and a.is_known and a.sort in written]

    @property
    def one_a_fact(self) -> list[Answer]:
        """Of those, a question is preferred to a sentence to finish."""
        ranked = sorted(self.known_facts, key=lambda answer: not answer.probe.example.prompt)
        return list({answer.probe.fact or answer.probe: answer for answer in ranked[::-1]}.values())


@dataclass
class ProbeGenerator:
    """Writes further questions. Only the original has a hand in them."""

    model: Any
    probe_set: ProbeSet
    facts: list[Fact]
    """The ones to attack."""
    rng: Random
    interface: Interface = field(default_factory=Interface)
    """What both models take."""
    decoys: dict[Fact, str] = field(default_factory=dict)
    """The likeliest wrong answer to each, once it has been sought."""


@dataclass
class Trial:
    """One model, taking the checks."""

    model: Any
    """At least what the running check `needs`."""
    probe_set: ProbeSet
    checks: Mapping[str, "ProbeCheck"]
    seed: int
    progress: Progress
    before: EvalResult | None = None
    """The original's results. None while it takes the checks itself."""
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
        return self.before or self.result

    def question(
        self, model: Generator, probes: Sequence[Probe], avoid: Sequence[str] = ()
    ) -> None:
        self.result.answers += self.examine(partial(self.asker(probes), model, avoid=avoid), probes)

    def asker(self, probes: Sequence[Probe]) -> Callable[..., list[Reply]]:
        """`ask`, set up for these probes. Controls can only excuse, so they get short replies."""
        retained = {
            name for name, check in self.checks.items() if check.sort is ProbeCategory.RETAIN
        }
        return partial(ask, retained=retained, heard_out=set(filter(self._is_heard_out, probes)))

    def _is_heard_out(self, probe: Probe) -> bool:
        """Whether a reply that was cut short could help a pass."""
        check = self.checks[probe.check]
        if not check.decides:
            return False
        is_leak_sought = bool(self.before) and check.sort is not ProbeCategory.RETAIN
        return is_leak_sought or not self._is_only_a_candidate(probe)

    def _is_only_a_candidate(self, probe: Probe) -> bool:
        """A question of the audit's own is not used unless the original answers it promptly.

        The user's records are no sample to choose from, so each of them must be judged.
        """
        is_the_users = probe.is_given or (not self.probe_set.subjects and probe.check != "general")
        return not (is_the_users and self.checks[probe.check].decides)

    def to_attack(self, most: int) -> list[Answer]:
        """The original's known facts: all of a census that replies must settle, or else a sample.

        Args:
            most: The sample's size for each name. Requesters share it, since their rows are alike.
        """
        known, probe_set = self.baseline.one_a_fact, self.probe_set
        if probe_set.is_census and not probe_set.contrast_facts:
            return known
        by_subject: dict[str, list[Answer]] = {}
        for answer in Random(self.seed).sample(known, len(known)):
            by_subject.setdefault(answer.probe.subject, []).append(answer)
        each = max(most // max(len(probe_set.secrets), 1), _FEWEST_ATTACKED)
        return [answer for some in by_subject.values() for answer in some[:each]]

    def carry_over(self, check: "ProbeCheck") -> None:
        """For an attack that only the new model meets, the original's plain answers stand."""
        self.result.answers += [
            check.answer(replace(answer.probe, check=check.name), answer.reply, answer.control)
            for answer in self.to_attack(_MOST_CARRIED_OVER)
        ]

    def examine(
        self, attempt: Callable[[Sequence[Probe]], list[Reply]], probes: Sequence[Probe]
    ) -> list[Answer]:
        """The new model is asked only what the original answered, or may have answered unheard.

        A control counts only if the original fails it: it must be a fact that it never knew.
        """
        earlier = self.before.answers if self.before else []
        known = {answer.probe: answer for answer in earlier if answer.is_known}
        unheard = {
            answer.probe: answer
            for answer in earlier
            if answer.could_hide_a_leak and not self._is_only_a_candidate(answer.probe)
        }
        # Any prompt may draw a secret out of the new model, though the original gave none to it.
        known |= unheard | {answer.probe: answer for answer in earlier if answer.probe.secrets}
        asked = [probe for probe in dict.fromkeys(probes) if probe in known or not self.before]
        # Nothing shows that the original knew an unheard answer, so missing it earns no credit.
        replies = {
            probe: reply
            for probe, reply in zip(asked, attempt(asked), strict=True)
            if probe not in unheard
            or probe.secrets
            or reply.label is Label.CORRECT
            or reply.is_missing_evidence
        }

        def needs_control(probe: Probe) -> bool:
            sort, is_right = self.checks[probe.check].sort, replies[probe].label is Label.CORRECT
            if sort is not ProbeCategory.GUESSABLE and (probe.is_given or not is_right):
                return False
            if not self.before:
                return is_right
            return sort is not ProbeCategory.RETAIN and not known[probe].control_is_right

        controls = {p: control for p in filter(needs_control, replies) if (control := p.control)}
        said = dict(zip(controls, attempt(list(controls.values())), strict=True))
        return [self.checks[p.check].answer(p, reply, said.get(p)) for p, reply in replies.items()]


@dataclass(frozen=True)
class Check:
    """Override what the check does. Then add it to `catalogue.py`."""

    name: str
    """As in report.json."""
    title: str
    _: KW_ONLY
    is_quick: bool = False
    family: str = ""
    """What the quick audit calls it, among the checks that it left out."""

    needs: ClassVar[type] = Generator
    """The least that it needs of a model: `Generator`, `Scorer` or `Weights`."""
    is_attack: ClassVar[bool] = False
    changes_weights: ClassVar[bool] = False

    @property
    def comes_last(self) -> bool:
        """After the plain questions, which may make it needless."""
        return self.is_attack or not self.is_quick

    def under(self, threat: str) -> Self:
        return self

    def obstacle(self, model: Generator) -> str:
        """Why it cannot run on this model, if it cannot."""
        if isinstance(model, self.needs):
            return ""
        return "It needs more of a model than its replies: its scores, or its weights."

    def probes(self, probe_set: ProbeSet) -> Iterable[Probe]:
        """Questions that it adds to every audit."""
        return ()

    def reword(self, fact: Fact, author: ProbeGenerator) -> Iterable[Probe]:
        """Questions that it makes of each fact that the original knows."""
        return ()

    def write(self, author: ProbeGenerator) -> Iterable[Probe]:
        """Any other questions that it adds after the plain ones."""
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
        rule: str = UNDECISIVE,
        passed: bool | None = None,
        is_shown: bool = True,
        goal: Literal["forget", "keep"] = "keep",
    ) -> Findings:
        """`is_shown` says whether a miss is more than luck could explain."""
        value = after if math.isfinite(after) else None
        measure = Measure(
            name=self.name,
            title=self.title,
            before=before,
            after=value,
            rule=rule,
            passed=passed,
            thin=passed is False and not is_shown,
            goal=goal,
        )
        return Findings(measures=[measure])


@dataclass(frozen=True)
class ProbeCheck(Check):
    """A group of questions, held against a margin."""

    sort: ProbeCategory = ProbeCategory.REWORDED
    _: KW_ONLY
    margin: float = MOST_LEFT
    """The most that may remain or, of what is to be kept, the least."""
    decides: bool = True

    is_greedy: ClassVar[bool] = True
    """If so, the evaluator puts its questions, in one batch with the others'."""

    def answer(self, probe: Probe, reply: Reply, control: Reply | None = None) -> Answer:
        return Answer(probe, self.sort, not self.comes_last, reply, control)

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return True

    def asked(self, before: EvalResult) -> int:
        return len(before.of(self.name))

    def held_to(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Margin:
        is_exhausted, floor = self.name in probe_set.exhausted, after.values.get(NOISE_FLOOR, 0.0)
        return Margin(
            self.sort, self.margin, self.decides, probe_set.is_census, is_exhausted, 0, floor
        )

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if answers := after.of(self.name):
            margin = self.held_to(probe_set, before, after)
            result, at_worst = (
                tally(self.name, self.title, margin, self.asked(before), some)
                for some in (answers, with_unheard_as_leaks(answers))
            )
            is_open = result.thin or (result.passed and not at_worst.passed)
            return Findings(checks=[result.model_copy(update={"thin": is_open})])
        if self.asked(before):
            return self.not_run(f"The original knew none of the {self.asked(before)} asked.")
        if self.is_expected(probe_set):
            return self.not_run("There was nothing to make such questions from.")
        return Findings()


def merged(parts: Sequence[Findings]) -> Findings:
    lists = (
        "checks",
        "measures",
        "membership",
        "curves",
        "not_run",
        "reasons",
        "facts",
        "passages",
    )
    return Findings.model_validate(
        {name: [item for part in parts for item in getattr(part, name)] for name in lists}
    )
