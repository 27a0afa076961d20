"""Programs and files made with a release keep working. Never regenerate `format_1/`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from released import interface
from stores import on_disk, opened

from unlearner.memory import Receipt, Refused
from unlearner.report import read_report, write_report
from unlearner.report.results import Results

FORMAT_1 = Path(__file__).with_name("format_1")


def stored(name):
    return json.loads((FORMAT_1 / name).read_bytes())


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in inner for at, leaf in leaves(item, (*path, key)).items()}


def lost(name, read):
    now = leaves(read.model_dump(mode="json")).items()
    return {path for path, _ in leaves(stored(name)).items() - now if path != ("format",)}


@pytest.fixture
def old_store(tmp_path):
    with closing(sqlite3.connect(tmp_path / "agent.db")) as database:
        database.executescript((FORMAT_1 / "memory.sql").read_text(encoding="utf-8"))
    with opened(tmp_path, create=False) as memory:
        yield memory


def test_every_released_name_still_works():
    assert list(interface.breaks(interface.recorded(), interface.current())) == []


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        ({"f()": ["0:name!", "1:seed", "depth"]}, []),
        ({"f()": ["0:name", "1:seed"]}, []),
        ({}, ["f() is gone"]),
        ({"f()": ["0:name!", "1:depth", "2:seed"]}, ["f() lost 1:seed"]),
        ({"f()": ["0:name!", "1:seed", "depth!"]}, ["f() now needs depth!"]),
    ],
)
def test_only_a_change_that_stops_a_caller_is_a_break(now, broken):
    assert list(interface.breaks({"f()": ["0:name!", "1:seed"]}, now)) == broken


def test_an_old_report_opens_whole_and_still_makes_a_page(tmp_path):
    report = read_report(FORMAT_1)
    assert not lost("report.json", report)
    write_report(report, tmp_path)
    assert report.findings.probes[0].answer in (tmp_path / "report.html").read_text("utf-8")


def test_old_results_open_whole():
    assert not lost("results.json", Results.model_validate(stored("results.json")))


def test_an_old_store_opens_whole(old_store):
    hobby, summary = old_store.entries()
    assert hobby.text == "Bram Tully keeps bees in Zürich."
    assert (hobby.subject, hobby.source, hobby.data) == ("Bram", "chat-7", {"hives": 3})
    assert list(summary.derived_from) == [hobby.id]
    assert old_store.get(key="hobby") == hobby
    assert old_store.search("bees in zurich", 1)[0].id == hobby.id


def test_an_old_store_honours_its_old_request(old_store):
    receipt = Receipt.model_validate(stored("receipt.json"))
    assert not lost("receipt.json", receipt)
    assert old_store.verify(receipt).ok
    with pytest.raises(Refused):
        old_store.add("ORLA FINCH is allergic to penicillin")


def test_an_old_store_takes_a_new_request(old_store, tmp_path):
    assert len(old_store.forget(subject="bram").removed) == 2
    assert old_store.verify().ok
    assert b"bees" not in on_disk(tmp_path)
