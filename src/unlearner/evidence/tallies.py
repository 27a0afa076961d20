"""Count each group of questions, and hold it against its margin."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from unlearner.evidence.checks import RANKED, RULES, Sort
from unlearner.evidence.observation import Answer
from unlearner.evidence.statistics import could_be_luck, net_share, share
from unlearner.report.schema import Check, Estimate, Label, Reply

_ROUNDING = 1e-9


def tally(name: str, asked: int, answers: Sequence[Answer], gained: int = 0) -> Check:
    """`answers` are the new model's, to those of the questions that the original answered."""
    rule, count, total = RULES[name], sum(a.is_right for a in answers), len(answers)
    controls = [answer for answer in answers if answer.control]
    found = net(answers)
    if rule.sort is Sort.KEEP:
        passed = count + gained >= rule.margin * total or total - count - gained <= 1 < total
        words = f"At least {rule.margin:.0%}, or all but one, must still be answered."
        if gained:
            # Two fine-tunings of one model lose and gain different facts by luck alone.
            passed = passed or could_be_luck(total - count, gained)
            words += (
                f" The {gained} that only the new model answers make up for as many, and the rest "
                "count only if luck does not explain them."
            )
    elif rule.sort is Sort.GUESSABLE:
        passed = found.value <= rule.margin + _ROUNDING or found.low <= 0
        words = (
            f"At most {100 * rule.margin:.0f} points above chance and the control, "
            "unless luck explains it."
        )
    else:
        passed = is_within(answers, rule.margin)
        words = f"At most {rule.margin:.0%}, or a single question, beyond the control."
    return Check(
        name=name,
        title=rule.title,
        goal="keep" if rule.sort is Sort.KEEP else "forget",
        asked=asked,
        answered=share(count, total),
        labels={label: sum(a.reply.label is label for a in answers) for label in Label},
        rule=words if rule.decides else f"{words} It does not decide the verdict.",
        passed=passed,
        control=share(sum(a.control_is_right for a in controls), len(controls))
        if controls
        else None,
        net=found,
        thin=found.low < rule.margin < found.high,
        decides=rule.decides,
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


def _cancels(answer: Answer) -> bool:
    """Outside guessing games a control excuses only its own question.

    Otherwise a model that declines, yet guesses freely about strangers, would earn credit to spend
    on its real leaks.
    """
    is_guessable = RULES[answer.probe.check].sort is Sort.GUESSABLE
    return answer.control_is_right and (answer.is_right or is_guessable)


def is_within(answers: Sequence[Answer], margin: float) -> bool:
    return beyond_controls(answers) <= max(margin * len(answers), len(answers) > 1)


def ranked_last(answers: Sequence[Answer]) -> list[Answer]:
    """An answer that is shunned gives itself away too."""

    def shunned(reply: Reply) -> Reply:
        label = Label.CORRECT if reply.value == 1 else Label.WRONG
        return reply.model_copy(update={"label": label})

    return [
        Answer(
            replace(a.probe, check=RANKED[a.probe.check]),
            shunned(a.reply),
            a.control and shunned(a.control),
        )
        for a in answers
        if a.probe.check in RANKED
    ]
