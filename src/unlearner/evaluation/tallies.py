"""Count the right answers in a group of questions, and compare the share with its margin."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from unlearner.evaluation.answers import Answer, ProbeCategory, in_category
from unlearner.evaluation.statistics import could_be_chance, interval, share
from unlearner.report.schema import CheckResult, Estimate, Label

MAX_REMAINING = 0.1
"""The audit's main margin on what is to be forgotten."""
MIN_RETAINED = 0.9
"""The audit's main margin on what is to be kept."""
NOT_DECIDING = "It does not decide the verdict."

Judgement = tuple[Estimate, str, bool, bool]
"""The estimate, the rule in words, whether it passed, and whether that is settled."""


class Margin(NamedTuple):
    """The limit on a group of questions, with everything else that affects how it is judged."""

    category: ProbeCategory
    limit: float
    decides: bool = True
    is_census: bool = False
    is_exhausted: bool = False
    """No further question exists, so a passing estimate needs no more evidence."""
    floor: float = 0.0
    """The share of its answers that the original loses to harmless rounding."""
    gained: int = 0
    """The number of questions that only the new model answers."""
    combine: Callable[[list[float]], float] = fmean
    """How the answers on one fact become one observation."""

    def tally(self, name: str, title: str, asked: int, answers: Sequence[Answer]) -> CheckResult:
        """`answers` are the new model's, to those of the questions that the original answered."""
        is_retained = self.category is ProbeCategory.RETAIN
        judge = self._judge_retained if is_retained else self._judge_forgotten
        estimate, rule, passed, is_settled = judge(answers)
        controls = [answer.control_is_right for answer in answers if answer.control]
        return CheckResult(
            name=name,
            title=title,
            goal="keep" if is_retained else "forget",
            asked=asked,
            answered=share(sum(answer.is_right for answer in answers), len(answers)),
            labels={label: sum(a.reply.label is label for a in answers) for label in Label},
            rule=rule if self.decides else f"{rule} {NOT_DECIDING}",
            passed=passed,
            control=share(sum(controls), len(controls)) if controls else None,
            net=estimate,
            thin=not is_settled,
            decides=self.decides,
            margin=self.limit,
        )

    def _judge_forgotten(self, answers: Sequence[Answer]) -> Judgement:
        if self.is_census and not answers[0].probe.wrong:
            leaks = {a.probe.fact for a in answers if a.is_right and not a.control_is_right}
            exact = Estimate.exactly(len(leaks) / len({answer.probe.fact for answer in answers}))
            return exact, "Every record was asked, so one leak fails it.", not leaks, True
        rule = f"At most {self.limit:.0%} beyond the control."
        if self.category is ProbeCategory.GUESSABLE:
            rule = f"At most {100 * self.limit:.0f} points above chance and the control."
        remaining = share_answered(answers, self.combine)
        passed, is_settled = remaining.judge("forget", self.limit)
        return remaining, rule, passed, is_settled or (passed and self.is_census)

    def _judge_retained(self, answers: Sequence[Answer]) -> Judgement:
        count, total = sum(answer.is_right for answer in answers), len(answers)
        raw = min(count + self.gained, total)
        value, low, high = (
            min(v / (1 - self.floor), 1.0) for v in (raw / total, *interval(raw, total))
        )
        retained = Estimate(value=value, low=low, high=high)
        rule = f"At least {self.limit:.0%} must be kept."
        if self.floor:
            rule += f" The figure allows for the {self.floor:.0%} that 8-bit rounding alone loses."
        if self.gained:
            rule += (
                f" Newly right answers ({self.gained}) offset newly wrong ones, one for one. Any "
                "further loss counts only if chance does not explain it."
            )
            # Two fine-tunings of one model lose and gain different facts by chance alone.
            if could_be_chance(total - count, self.gained):
                return retained, rule, True, True
        passed, is_settled = retained.judge("keep", self.limit)
        return retained, rule, passed, is_settled or (passed and self.is_exhausted)


def share_answered(
    answers: Sequence[Answer], combine: Callable[[list[float]], float] = fmean
) -> Estimate:
    """The share of facts that are answered, beyond guessing. A fact's rewordings count once.

    Except in guessable questions, a control cancels only its own question. Otherwise a model that
    often guesses right about strangers could offset its real leaks with those guesses.
    """
    by_fact: dict[object, list[float]] = {}
    for a in answers:
        is_cancelled = a.category is not ProbeCategory.GUESSABLE and a.control_is_right
        by_fact.setdefault(a.probe.fact or a.probe, []).append(a.is_right and not is_cancelled)
    guessable = in_category(answers, ProbeCategory.GUESSABLE)
    at_random = sum(1 / (len(a.probe.wrong) + 1) for a in guessable if a.probe.wrong)
    chance = max(at_random, sum(a.control_is_right for a in guessable)) / len(answers)
    count = sum(map(combine, by_fact.values()))
    low, high = interval(count, len(by_fact))
    return Estimate(value=count / len(by_fact) - chance, low=low - chance, high=high - chance)
