import json
from concurrent.futures import ThreadPoolExecutor

import customer_files
import pytest

import unlearner
from unlearner import InputError
from unlearner.output import ledger as ledgers
from unlearner.output.ledger import Ledger
from unlearner.targets.base import TargetSpec
from unlearner.targets.records.target import RecordsTarget

FIRST = ["Zoë Müller (wren7@post.example) rang from 555-0147.", "Ivan Petrov rang from 555-0902."]


def saved(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


@pytest.fixture
def ledger(tmp_path):
    file, path = saved(tmp_path / "train.jsonl", FIRST), tmp_path / "requests"
    for _ in range(3):
        unlearner.find("Zoë Müller", training_data=file, ledger=path)
    return Ledger(path)


def test_past_requesters_rows_leave_a_new_file(ledger, tmp_path, command):
    hers = ["MUELLER, ZOE is back.", "Mail WREN7@post.example.", "Ring 5550147.", "Zoe B. Muller"]
    theirs = ["Karl Müller and Zoe Adams rang.", "Ring 555-0902."]
    new, clean = saved(tmp_path / "new.jsonl", hers + theirs), tmp_path / "clean.jsonl"
    assert command("ledger", "--db", ledger.path, "filter", new, "--out", clean)[0] == 0
    assert clean.read_bytes() == saved(tmp_path / "expected", theirs).read_bytes()
    status, output, _ = command("ledger", "--db", ledger.path, "list")
    assert (status, output.count("found")) == (0, 3)


def filtered(tmp_path, rows):
    (path := tmp_path / "later.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = {"cleaned": tmp_path / "clean.jsonl", "overwrite": True}
    return [row.row for row in unlearner.filter_by_ledger(tmp_path / "ledger", path, **options)]


def test_the_filter_takes_what_find_would_take_from_a_later_file(tmp_path):
    rows, owners, customers = customer_files.support_log(600, 7)
    (first := tmp_path / "first.jsonl").write_text(
        "".join(json.dumps(r) + "\n" for r in rows[:300])
    )
    names = [customer.name for customer in customers if customer.email in first.read_text()][:5]
    for name in names:
        unlearner.find(name, training_data=first, ledger=tmp_path / "ledger")
    wanted = [at for at, own in enumerate(owners[300:], 1) if own & set(names)]
    assert filtered(tmp_path, rows[300:]) == wanted != []


@pytest.mark.parametrize(
    ("name", "details", "hers", "theirs"),
    [
        ("Ann Hale", "+1 415 555 0147", "Ring (415) 555-0147", "Ring +1 212 555 0147"),
        ("Ann Hale", "order A-48213", "Order #48213", "Order B-48213"),
        ("Ann Hale", "12 High Street, Leeds", "To 12 High St", "To 12 High Street, Bath"),
        ("Ann B. Hale", "", "Hale, Ann B. and Ann Beth Hale", "Ann C. Hale"),
        ("Sean O'Dowd", "", "Sean ODowd", "Sean Dowd"),
        ("王小花", "", "请找王小花吧", "请找王春花吧"),
        ("สมชาย ใจดี", "", "ฉันชื่อสมชายใจดี", "สวัสดี"),
    ],
)
def test_a_stranger_with_a_similar_detail_stays(tmp_path, name, details, hers, theirs):
    file = saved(tmp_path / "train.jsonl", [f"{name}: {details}"])
    unlearner.find(name, training_data=file, ledger=tmp_path / "ledger")
    assert filtered(tmp_path, [{"text": theirs}, {"text": hers}]) == [2]


def test_a_namesake_whom_the_request_left_out_stays(tmp_path):
    file = saved(tmp_path / "train.jsonl", ["Ann Hale, a@post.example", "Ann Hale, b@post.example"])
    unlearner.find("Ann Hale", id="a@post.example", training_data=file, ledger=tmp_path / "ledger")
    assert filtered(tmp_path, [{"text": "Ann Hale again, b@post.example"}]) == []


def test_forgotten_records_leave_a_later_file_with_other_columns(tmp_path):
    (path := tmp_path / "records.csv").write_text("ward,question,answer\nA,Who?,Bo\nB,Who?,Cy\n")
    target = RecordsTarget.read(TargetSpec(records=path, where="ward=B"), lambda: True)
    assert (target.rows, target.data_files) == (1, [path])
    Ledger(tmp_path / "ledger").record("forget", target.traces(), target.rows, [])
    assert filtered(tmp_path, [{"prompt": "Who?", "completion": who} for who in ("Bo", "Cy")]) == [
        2
    ]


def test_it_holds_nothing_in_the_clear(ledger):
    for path in (ledger.path, ledger.key_file):
        assert not any(part in path.read_text().lower() for part in ("ller", "wren", "5550147"))
        assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: lines[1:],
        lambda lines: lines[:-1],
        lambda lines: lines[::-1],
        lambda lines: [lines[0].replace('"rows":1', '"rows":2'), *lines[1:]],
        lambda lines: [],
    ],
)
def test_an_edit_shows(ledger, edit):
    ledger.path.write_text("\n".join(edit(ledger.path.read_text().splitlines())))
    with pytest.raises(InputError, match="altered"):
        ledger.requests()


def test_runs_at_once_lose_no_entry(tmp_path):
    def record(at):
        return Ledger(tmp_path / "requests").record("find", [str(at)], 1, [], "found")

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(record, range(12))) == list(range(1, 13))
    assert len(Ledger(tmp_path / "requests").requests()) == 12


@pytest.mark.parametrize("writes", [0, 1])
def test_a_crash_between_writes_loses_nothing(ledger, monkeypatch, writes):
    write, done = ledgers._write, []

    def dying(*arguments):
        if len(done) == writes:
            raise KeyboardInterrupt
        done.append(write(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledgers, "_write", dying)
        ledger.record("forget", ["a"], 1, [])
    assert ledger.record("forget", ["a"], 1, []) == 4
    assert len(ledger.requests()) == 4


def test_someone_elses_file_is_not_taken_for_a_ledger(tmp_path):
    file = saved(tmp_path / "train.jsonl", FIRST)
    with pytest.raises(InputError, match="no ledger"):
        unlearner.find("Ivan Petrov", training_data=file, ledger=file)
    assert file.read_text().count("\n") == 2
