"""What `forget` and `audit` print when they end."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table

from unlearner.api import Plan, RequestResult, Result
from unlearner.cli.terminal import WIDTH, paragraph, plain, say, shell_command
from unlearner.core.wording import counted
from unlearner.output.ownership import REQUESTS_FOLDER
from unlearner.report import Verdict
from unlearner.report.files import HTML_NAME
from unlearner.report.schema import UNRESOLVED
from unlearner.report.summary import Figure, advice, key_figures, meaning, taken_for, weights_attack


def print_result(result: Result) -> None:
    """Print the verdict, the figures behind it and the next step. The page has the rest."""
    report, findings = result.report, result.report.findings
    print_requests(result.requests)
    colour = "green" if report.verdict is Verdict.FORGOTTEN else "yellow"
    say(f"Verdict: {report.verdict or 'none'}", style=f"bold {colour}")
    paragraph(meaning(report))
    figures = key_figures(report)
    label_width = max((len(figure.outcome or "") for figure in figures), default=0)
    for figure in figures:
        paragraph(_in_words(figure), first=f"{figure.outcome or '':<{label_width}}  ")
    limits = [weights_attack(report)]
    if findings.not_run:
        limits.append(f"{counted(len(findings.not_run), 'check')} did not run.")
    paragraph(" ".join(limits))
    paragraph(taken_for(report.kinds))
    if findings.judge:
        paragraph(f"Judge: {findings.judge}")
    if spent := report.privacy:
        paragraph(f"Privacy: ε = {spent.epsilon:.2f}, δ = {spent.delta:g}. {spent.covers}")
    next_step = advice(report)
    paragraph(f"Next: {next_step.text}")
    for command in next_step.commands:
        shell_command(command)
    if result.model_dir:
        say(f"Model:  {result.model_dir}")
    say(f"Report: {result.out / HTML_NAME}")
    if result.requests:
        say(f"Each person's report: {result.out / REQUESTS_FOLDER / 'REFERENCE' / HTML_NAME}")
    if not report.redacted:
        say("Keep the report private: it can quote what was to be forgotten.")


def print_requests(requests: Sequence[RequestResult]) -> None:
    """Print each request's verdict or, where nothing was run, its rows."""
    for request in requests:
        outcome = counted(len(request.rows), "row")
        if request.problem:
            outcome = f"{UNRESOLVED}. {request.problem}"
        elif request.report:
            outcome = f"{request.report.verdict or 'not audited'} ({outcome})"
        else:
            for file, rows in groupby(request.rows, key=lambda row: row.file):
                outcome += f"; in {file}: {', '.join(str(row.row) for row in rows)}"
        paragraph(f"{request.reference}: {outcome}")


def _in_words(figure: Figure) -> str:
    details = "; ".join(filter(None, [figure.interval, figure.limit and f"limit: {figure.limit}"]))
    return f"{figure.title}: {figure.value} {figure.meaning} {details and f'({details})'}"


def print_plan(plan: Plan) -> None:
    print_requests(plan.requests)
    found, *rest = plan.sentences
    paragraph(found, style="bold")
    if plan.examples:
        table = Table("Question", "The model's answer")
        for question, answer in plan.examples:
            table.add_row(plain(question), plain(answer))
        Console().print(table, width=WIDTH)
    for sentence in rest:
        paragraph(sentence)
