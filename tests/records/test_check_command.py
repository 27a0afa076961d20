import json
import subprocess
import sys

import typer
from typer.testing import CliRunner

from unlearner.cli.files import check
from unlearner.core.errors import InputError


def run(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, arguments)


def test_json_lists_every_record(save):
    name = save("a.csv", "Ask,x,y,z,Key\n" + "Q?,007,008,009,1\n" * 7)
    options = ["--prompt-column", "ask", "--completion-column", "key", "--answer-format", "from-1"]
    options += [word for column in "xyz" for word in ("--choice-column", column)]
    printed = json.loads(run(name, "--json", *options).stdout)
    assert printed["layout"] == "multiple choice"
    assert [(row["prompt"], row["completion"]) for row in printed["records"]] == [("Q?", "007")] * 7


def test_text_cannot_act_on_the_terminal(save):
    name = save("a.jsonl", [{"text": "[bold]a[/b] :smile: \x1b[2J\x9b", "\x1b]0;title": 1}])
    summary = run(name).stdout
    assert "1 record, read as text." in summary
    assert "[bold]a[/b] :smile:" in summary
    assert not {"\x1b", "\x9b"} & set(summary + run(name, "--json").stdout)


def test_bad_input_is_left_to_the_caller(save):
    result = run("absent.csv", "--json")
    assert isinstance(result.exception, InputError)
    assert not result.stdout


def test_the_readers_are_not_imported_for_help():
    code = "import sys, unlearner.cli.files; sys.exit('unlearner.data.records' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_encoding_is_printed(save):
    name = save("a.csv", "text\nZoë\n", "cp850")
    assert "Encoding: cp850" in run(name, "--encoding", "CP850").stdout
    printed = json.loads(run(name, "--json", "--encoding", "850").stdout)
    assert (printed["encoding"], printed["records"][0]["completion"]) == ("cp850", "Zoë")
