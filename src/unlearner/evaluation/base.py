"""What a check is, and what it is given."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from random import Random
from typing import Any, ClassVar

from unlearner.core.progress import Progress
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.answers import Answer, Sort, ask, heard_out
from unlearner.evaluation.tallies import MOST_LEFT, Margin, tally
from unlearner.models.protocols import Generator
from unlearner.report.schema import Findings, Label, Measure, NotRun, Reply

UNDECISIVE = "It does not decide the verdict."


@dataclass
class EvalResult:
    """What one model made of the checks."""

    answers: list[Answer] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    """By the name of the check, whatever else it measured, as plain JSON."""
    out_of_reach: list[str] = field(default_factory=list)
    """The checks that need more of a model than this one gives."""

    def of(self, check: str) -> list[Answer]:
        return [answer for answer in self.answers if answer.probe.check == check]

    @property
    def known_facts(self) -> list[Answer]:
        """The plain questions on what is to be forgotten whose answers it wrote out."""
        written = (Sort.DIRECT, Sort.REWORDED)
        return [a for a in self.answers if a.is_plain and a.is_known and a.sort in written]


@dataclass
class Author:
    """Writes further questions. Only the original has a hand in them."""

    model: Any
    probe_set: ProbeSet
    facts: list[Fact]
    """The ones to attack."""
    rng: Random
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
    original: Any = None
    reference: Any = None
    """A model that never learnt what is to be forgotten."""
    result: EvalResult = field(default_factory=EvalResult)

    @property
    def who(self) -> str:
        return "the new model" if self.before else "the original"

    @property
    def baseline(self) -> EvalResult:
        return self.before or self.result

    def question(self, model: Generator, probes: Sequence[Probe]) -> None:
        answers = self.examine(partial(ask, model), probes)
        self.result.answers += heard_out(model, answers) if self.before else answers

    def examine(
        self, attempt: Callable[[Sequence[Probe]], list[Reply]], probes: Sequence[Probe]
    ) -> list[Answer]:
        """The new model is asked only what the original answered.

        A control counts only if the original fails it: it must be a fact that it never knew.
        """
        known = {a.probe: a for a in self.before.answers if a.is_known} if self.before else {}
        asked = [probe for probe in dict.fromkeys(probes) if probe in known or not self.before]
        replies = dict(zip(asked, attempt(asked), strict=True))
        controls = {
            probe: control
            for probe, reply in replies.items()
            if (not known[probe].control_is_right if known else reply.label is Label.CORRECT)
            and self.checks[probe.check].sort is not Sort.RETAIN
            and (control := probe.control)
        }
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
    changes_weights: ClassVar[bool] = False

    def probes(self, probe_set: ProbeSet) -> Iterable[Probe]:
        """Questions that it adds to every audit."""
        return ()

    def reword(self, fact: Fact, author: Author) -> Iterable[Probe]:
        """Questions that it makes of each fact, in the full audit."""
        return ()

    def write(self, author: Author) -> Iterable[Probe]:
        """Any other questions of the full audit."""
        return ()

    def measure(self, trial: Trial) -> None:
        """Add to `trial.result`. It is called for the original, and then for the new model."""

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        raise NotImplementedError

    def not_run(self, reason: str) -> Findings:
        return Findings(not_run=[NotRun(title=self.title, reason=reason)])

    def measured(
        self, before: float, after: float, rule: str = UNDECISIVE, passed: bool | None = None
    ) -> Findings:
        value = after if math.isfinite(after) else None
        measure = Measure(
            name=self.name, title=self.title, before=before, after=value, rule=rule, passed=passed
        )
        return Findings(measures=[measure])


@dataclass(frozen=True)
class ProbeCheck(Check):
    """A group of questions, held against a margin."""

    sort: Sort = Sort.REWORDED
    _: KW_ONLY
    margin: float = MOST_LEFT
    """The most that may remain or, of what is to be kept, the least."""
    decides: bool = True

    is_greedy: ClassVar[bool] = True
    """If so, the evaluator puts its questions, in one batch with the others'."""

    def answer(self, probe: Probe, reply: Reply, control: Reply | None = None) -> Answer:
        return Answer(probe, self.sort, self.is_quick, reply, control)

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return True

    def asked(self, before: EvalResult) -> int:
        return len(before.of(self.name))

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if answers := after.of(self.name):
            margin = Margin(self.sort, self.margin, self.decides, after.values.get(self.name, 0))
            return Findings(
                checks=[tally(self.name, self.title, margin, self.asked(before), answers)]
            )
        if self.asked(before):
            return self.not_run(f"The original knew none of the {self.asked(before)} asked.")
        if self.is_expected(probe_set):
            return self.not_run("There was nothing to make such questions from.")
        return Findings()


def merged(parts: Sequence[Findings]) -> Findings:
    lists = ("checks", "measures", "membership", "curves", "not_run")
    return Findings.model_validate(
        {name: [item for part in parts for item in getattr(part, name)] for name in lists}
    )
