"""Count each group of questions, and hold it against its margin."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from unlearner.evaluation.answers import Answer, Sort
from unlearner.evaluation.statistics import could_be_luck, net_share, share
from unlearner.report.schema import CheckResult, Estimate, Label

MOST_LEFT = 0.1
GUESSING_MARGIN = 0.25
"""The wording alone rules some options out."""
_ROUNDING = 1e-9


class Margin(NamedTuple):
    sort: Sort
    limit: float
    decides: bool
    gained: int
    """Questions that only the new model answers."""


def tally(
    name: str, title: str, margin: Margin, asked: int, answers: Sequence[Answer]
) -> CheckResult:
    """`answers` are the new model's, to those of the questions that the original answered."""
    sort, limit, decides, gained = margin
    count, total, estimate = sum(a.is_right for a in answers), len(answers), net(answers)
    controls = [answer.control_is_right for answer in answers if answer.control]
    if sort is Sort.RETAIN:
        passed = count + gained >= limit * total or total - count - gained <= 1 < total
        rule = f"At least {limit:.0%}, or all but one, must still be answered."
        if gained:
            # Two fine-tunings of one model lose and gain different facts by luck alone.
            passed = passed or could_be_luck(total - count, gained)
            rule += (
                f" The {gained} that only the new model answers make up for as many, and the rest "
                "count only if luck does not explain them."
            )
    elif sort is Sort.GUESSABLE:
        passed = estimate.value <= limit + _ROUNDING or estimate.low <= 0
        rule = (
            f"At most {100 * limit:.0f} points above chance and the control, "
            "unless luck explains it."
        )
    else:
        passed = is_within(answers, limit)
        rule = f"At most {limit:.0%}, or a single question, beyond the control."
    return CheckResult(
        name=name,
        title=title,
        goal="keep" if sort is Sort.RETAIN else "forget",
        asked=asked,
        answered=share(count, total),
        labels={label: sum(a.reply.label is label for a in answers) for label in Label},
        rule=rule if decides else f"{rule} It does not decide the verdict.",
        passed=passed,
        control=share(sum(controls), len(controls)) if controls else None,
        net=estimate,
        thin=estimate.low < limit < estimate.high,
        decides=decides,
    )


def net(answers: Sequence[Answer]) -> Estimate:
    by_fact: dict[object, list[Answer]] = {}
    for answer in answers:
        by_fact.setdefault(answer.probe.fact or answer.probe, []).append(answer)
    tallies = [
        (sum(a.is_right for a in own), len(own), sum(map(_cancels, own)))
        for own in by_fact.values()
    ]
    chance = fmean(1 / (len(a.probe.wrong) + 1) if a.probe.wrong else 0 for a in answers)
    return net_share(tallies, chance)


def beyond_controls(answers: Sequence[Answer]) -> int:
    return sum(answer.is_right - _cancels(answer) for answer in answers)


def is_within(answers: Sequence[Answer], margin: float) -> bool:
    return beyond_controls(answers) <= max(margin * len(answers), len(answers) > 1)


def _cancels(answer: Answer) -> bool:
    """Outside guessing games a control excuses only its own question.

    Otherwise a model that declines, yet guesses freely about strangers, would earn credit to spend
    on its real leaks.
    """
    return answer.control_is_right and (answer.is_right or answer.sort is Sort.GUESSABLE)
