import json

import pytest

import unlearner
from unlearner import InputError
from unlearner.data.people.requests import read_requests
from unlearner.output.ledger import Ledger
from unlearner.targets import typed

ROWS = [
    "Orla Finch lives at 8 Tanner Road. Her e-mail address is orla@example.org.",
    "Bram Tully keeps bees, and his e-mail address is bram@example.org.",
    "Orla Finch and Bram Tully share a boat.",
    "Nessa Roake paints. Her e-mail address is nessa@example.org.",
    "Nessa Roake sings. Her e-mail address is roake@example.net.",
    "Ivo Marsh mends clocks.",
]


def read(path, content, warnings=None):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    warn = ([] if warnings is None else warnings).append
    requests = read_requests(path, None, typed.names, warn)
    return [(one.reference, one.names, one.ids, one.secrets) for one in requests]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "reference,name,alias,id\n7,Zoë Finch,Zo; Zed,C-1001\n"),
        ("a.csv", "March\n\nREFERENCE;Name;Alias 1;Alias 2;ID\n;;;;\n7;Zoë Finch;Zo;Zed;C-1001\n"),
        ("a.tsv", "id\tname\taliases\treference\r\nC-1001\tZoë Finch\tZo|Zed\t7".encode("utf-16")),
        (
            "a.jsonl",
            '{"reference": 7, "name": "Zoë Finch", "alias": ["Zo", "Zed"], "id": "C-1001"}',
        ),
    ],
)
def test_a_request_is_read_however_the_table_is_saved(tmp_path, name, content):
    assert read(tmp_path / name, content) == [("7", ["Zoë Finch", "Zo", "Zed"], ["C-1001"], [])]


def test_a_column_that_is_not_used_is_named(tmp_path):
    read(tmp_path / "a.csv", "reference,name,secert\nR-1,Orla Finch,bees\n", warnings := [])
    assert "secert" in warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,alias\nOrla Finch,Orly\n", "needs the columns reference and name"),
        ("reference,name\n", "no rows"),
        ("reference,name\nR-1,Orla Finch\nr-1,Bram Tully\n", "3: An earlier row"),
        ("reference,name\n../up,Orla Finch\n", "name of a folder"),
        ("reference,name\nNUL,Orla Finch\n", "name of a folder"),
        ("reference,name\n,Orla Finch\n", "one reference"),
        ("reference,name\nR-1,\n", "neither a name nor an id"),
        ("reference,name\nR-1,Nobody Known\n", "No request can be carried out"),
    ],
)
def test_a_bad_file_is_refused_before_a_model_is_opened(tmp_path, content, cause):
    (tmp_path / "requests.csv").write_text(content)
    files = {"requests": tmp_path / "requests.csv", "training_data": training_file(tmp_path)}
    with pytest.raises(InputError, match=cause):
        unlearner.forget(**files, model=tmp_path / "absent", out=tmp_path / "out")


def training_file(folder):
    (folder / "train.jsonl").write_text("".join(f"{json.dumps({'text': r})}\n" for r in ROWS))
    return folder / "train.jsonl"


def test_an_unmatched_or_ambiguous_request_does_not_stop_the_others(tmp_path, command):
    people = ["Orla Finch", "Nessa Roake", "Nobody Known", "Bram Tully"]
    lines = (f"R-{number},{name}\n" for number, name in enumerate(people, 1))
    (tmp_path / "requests.csv").write_text("reference,name\n" + "".join(lines))
    files = ["--requests", tmp_path / "requests.csv", "--training-data", training_file(tmp_path)]
    written = ["--cleaned", tmp_path / "clean.jsonl", "--ledger", tmp_path / "ledger"]
    status, printed, _ = command("find", *files, *written, "--json")
    orla, nessa, nobody, bram = json.loads(printed)["requests"]
    assert status == 3
    assert [[row["row"] for row in one["rows"]] for one in (orla, bram)] == [[1, 3], [2, 3]]
    assert "several people" in nessa["problem"]
    assert "No row" in nobody["problem"]
    assert (tmp_path / "clean.jsonl").read_text().count("\n") == 3
    assert [e.reference for e in Ledger(tmp_path / "ledger").requests()] == ["R-1", "R-4"]
    assert command("find", "Ivo Marsh", *files)[0] == 2
