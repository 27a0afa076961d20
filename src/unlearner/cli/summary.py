"""What `forget` and `audit` print when they end."""

import math

from rich.console import Console
from rich.table import Table

from unlearner.api import Plan, Result
from unlearner.cli.terminal import plain, say
from unlearner.report import Verdict
from unlearner.report.formatting import number
from unlearner.report.wording import headline, taken_for, with_the_weights

_KNOWN_SHOWN = 12


def print_result(result: Result) -> None:
    report, findings = result.report, result.report.findings
    if findings.checks or findings.measures:
        table = Table("Check", "Before", "After", "95% interval", "Margin")
        for check in [*findings.checks, *filter(None, [findings.unseen])]:
            answered = check.answered
            table.add_row(
                plain(f"{check.goal.capitalize()}: {check.title}"),
                f"{answered.total}",
                f"{answered.count} ({answered.rate:.0%})",
                f"{answered.low:.0%} to {answered.high:.0%}",
                _margin(check.passed if check.decides else None, check.thin),
            )
        for measure in findings.measures:
            after = "not finite" if measure.after is None else number(measure.after)
            margin = _margin(measure.passed, measure.thin)
            table.add_row(plain(measure.title), number(measure.before), after, "", margin)
        for attack in findings.membership:
            before = f"{attack.before.auc:.2f}" if attack.before else ""
            flag = "[yellow]flagged[/]" * attack.flagged
            table.add_row(
                f"Membership AUC: {attack.title}", before, f"{attack.after.auc:.2f}", "", flag
            )
        Console().print(table)
    colour = "green" if report.verdict in (Verdict.FORGOTTEN, None) else "yellow"
    line = [f"Verdict: {report.verdict or 'none'}", with_the_weights(report)]
    say(". ".join(filter(None, line)), style=f"bold {colour}")
    say(headline(report.verdict, is_behavior=report.is_behavior), *findings.reasons[:1])
    say(*(reason for reason in findings.reasons[1:] if "settle" in reason or "singles" in reason))
    if report.kinds:
        say(taken_for(report.kinds))
    if findings.judge:
        say(f"Judge: {findings.judge}")
    if spent := report.privacy:
        say(f"Privacy: ε = {spent.epsilon:.2f}, δ = {spent.delta:g}. {spent.covers}")
    if result.model_dir:
        say(f"Model:  {result.model_dir}")
    caution = "" if report.redacted else " (it quotes what the original knew)"
    say(f"Report: {result.out / 'report.html'}{caution}")


def _margin(passed: bool | None, is_thin: bool) -> str:
    if passed is None:
        return ""
    return "met" if passed else "[yellow]not settled[/]" if is_thin else "[red]missed[/]"


def print_plan(plan: Plan) -> None:
    console = Console()
    title = f"The model answers {len(plan.known)} of {plan.asked} questions on "
    if plan.is_behavior:
        title = f"{len(plan.known)} of {plan.asked} continuations are flagged for "
    console.print(plain(f"{title}{', '.join(plan.subjects)}.", "bold"))
    if plan.known and not plan.is_behavior:
        table = Table("Question", "Its answer")
        for question, answer in list({a: (q, a) for q, a in plan.known}.values())[:_KNOWN_SHOWN]:
            table.add_row(plain(question), plain(answer))
        console.print(table)
    if not plan.knows_enough:
        console.print("That is too few to judge by: the verdict would be not_known.")
    if plan.kinds:
        say(taken_for(plan.kinds))
    kept = f", on {', '.join(plan.kept)} and everyday matters" if plan.kept else ""
    console.print(plain(f"To be kept: {plan.keep_examples:,} examples{kept}."))
    least, most = (math.ceil(seconds / 60) for seconds in plan.seconds)
    minutes = f"{least} to {most} minutes" if least < most else f"{most} minute{'s' * (most > 1)}"
    console.print(f"The run should take about {minutes}. Nothing was trained or written.")
