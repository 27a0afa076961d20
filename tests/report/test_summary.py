"""What a terminal and a notebook show."""

import shlex
from pathlib import Path

import pytest
import typer
from report.samples import make_behavior_report, make_person_report, make_report
from rich.cells import cell_len

from unlearner import Plan, Result
from unlearner.cli import app
from unlearner.cli.summary import print_plan, print_result
from unlearner.report import Verdict, read_report
from unlearner.report.redaction import redacted
from unlearner.report.summary import advice

RELEASED = Path(__file__).parents[1] / "released"
REPORTS = {
    "name": make_report(kinds={"紫式部" * 9: "person"}),
    "person": make_person_report(Verdict.NOT_FORGOTTEN),
    "person with a base": redacted(make_person_report(base="acme/base")),
    "behaviour": make_behavior_report(),
    "format 1": read_report(RELEASED / "format_1"),
    "format 2": read_report(RELEASED / "format_2"),
}
PLAN = Plan(
    subjects=["<b>Ann</b>"],
    known=[("Where was [red]Ann born?", "<i>Ambry</i>"), ("Ann's town?", "<i>Ambry</i>")],
    asked=9,
    knows_enough=False,
    kept=["Bo"],
    keep_examples=1200,
    seconds=(50, 170),
)


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.parametrize("verdict", [*Verdict, None])
def test_the_summary_is_short_and_its_commands_are_valid(name, verdict, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    report = REPORTS[name].model_copy(update={"verdict": verdict})
    print_result(Result(report, Path("out")))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"Verdict: {verdict or 'none'}"
    assert len(lines) <= 16
    assert max(map(cell_len, lines)) <= 80
    commands = advice(report).commands
    assert commands or verdict is Verdict.FORGOTTEN
    for command in commands:
        _, subcommand, *arguments = shlex.split(command)
        typer.main.get_command(app).commands[subcommand].make_context(subcommand, arguments)


def test_the_pipelines_command_can_be_copied_and_redaction_replaces_it(capsys):
    words = ["unlearner", "forget", "Marta  O'Neil " * 5, "--model", "a/" * 20, "--out", "o" * 40]
    report = make_person_report(Verdict.NOT_FORGOTTEN, next_steps=[shlex.join(words)])
    print_result(Result(report, Path("out")))
    copied = capsys.readouterr().out.partition("Try this:")[2].partition("Report:")[0]
    assert shlex.split(copied.replace("\\\n", "")) == words
    print_result(Result(redacted(report), Path("out")))
    printed = capsys.readouterr().out
    assert "unlearner forget NAME --training-data FILE" in printed
    assert "Marta" not in printed


def test_a_name_cannot_act_on_the_terminal(capsys):
    print_result(Result(make_report(kinds={"[red]Ann\x1b[2J": "person"}), Path("out")))
    assert r"[red]Ann\x1b[2J" in capsys.readouterr().out


def test_a_plan_is_printed(capsys):
    print_plan(PLAN)
    printed = " ".join(capsys.readouterr().out.split())
    for words in ("2 of 9 questions", "not_known", "1,200 examples", "1 to 3 minutes"):
        assert words in printed
    assert printed.count("Ambry") == 1


def test_a_notebook_shows_a_result_and_a_plan():
    format_cell = pytest.importorskip("IPython.core.formatters").DisplayFormatter().format
    shown, _ = format_cell(Result(make_report(subjects=["<b>Ann</b>"]), Path("out")))
    assert shown["text/plain"] == "Result(verdict='forgotten', out='out')"
    for words in ("Forgotten", "&lt;b&gt;Ann", "95%", "report.html"):
        assert words in shown["text/html"]
    shown, _ = format_cell(PLAN)
    for words in ("2 of 9 questions on &lt;b&gt;Ann", "&lt;i&gt;Ambry", "1 to 3 minutes"):
        assert words in shown["text/html"]
