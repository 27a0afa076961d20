"""What a release stored still opens whole. Never regenerate the `format_*` samples."""

import json
import shutil
from pathlib import Path

import pytest
from stores import on_disk, restored

import unlearner
from unlearner.memory import Receipt, Refused
from unlearner.output.ledger import Ledger
from unlearner.report import read_report, write_report
from unlearner.report.results import Results

FORMAT_1 = Path(__file__).with_name("format_1")
FORMAT_2 = Path(__file__).with_name("format_2")
FORMAT_3 = Path(__file__).with_name("format_3")
"""A redacted report with its receipt and ledger. `name` has a report with a few of its facts."""
each_format = pytest.mark.parametrize("sample", [FORMAT_1, FORMAT_2], ids=lambda path: path.name)


def stored(path):
    return json.loads(path.read_bytes())


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in inner for at, leaf in leaves(item, (*path, key)).items()}


def lost(file, read):
    now = leaves(read.model_dump(mode="json")).items()
    return {path for path, _ in leaves(stored(file)).items() - now if path != ("format",)}


@pytest.fixture
def old_store(tmp_path):
    with restored(FORMAT_1 / "memory.sql", tmp_path) as memory:
        yield memory


@each_format
def test_an_old_report_opens_whole_and_still_makes_a_page(sample, tmp_path):
    report = read_report(sample)
    assert not lost(sample / "report.json", report)
    write_report(report, tmp_path)
    assert report.findings.probes[0].answer in (tmp_path / "report.html").read_text("utf-8")


@each_format
def test_old_results_open_whole(sample):
    file = sample / "results.json"
    assert not lost(file, Results.model_validate(stored(file)))


def test_an_old_signed_receipt_still_holds():
    sample = FORMAT_2 / "erasure"
    # The sample was kept without its page. A bad signature or report would be named instead.
    fault = unlearner.verify(sample, key=sample / "key.pub").receipt_fault
    assert fault == "report.html was signed, and is missing."
    assert not lost(sample / "report.json", read_report(sample))


def test_an_old_ledger_still_finds_its_requester_and_takes_more(tmp_path):
    ledger = Ledger(shutil.copytree(FORMAT_2 / "erasure", tmp_path / "old") / "ledger")
    rows, clean = tmp_path / "rows.txt", tmp_path / "clean.txt"
    rows.write_text("FINCH, ORLA rang.\nBram Tully rang.\n")
    unlearner.filter_by_ledger(ledger.path, rows, cleaned=clean)
    assert clean.read_text() == "Bram Tully rang.\n"
    unlearner.find("Bram Tully", training_data=rows, ledger=ledger.path)
    assert [entry.rows for entry in ledger.requests()] == [4, 1]


def test_an_old_ledger_still_matches_each_kind_of_detail_and_whole_rows(tmp_path):
    ledger = shutil.copytree(FORMAT_2 / "search", tmp_path / "old") / "ledger"
    hers = ["MUELLER, ZOE", "To Wren7@post.example", "Ring (020) 7946-0018", "At 8 tanner rd."]
    hers += ["Order #77120", "Zoe B. Muller", "Z. Müller wrote twice. Noted."]
    rows, clean = tmp_path / "rows.jsonl", tmp_path / "clean.jsonl"
    rows.write_text("".join(json.dumps({"text": t}) + "\n" for t in [*hers, "Karl Müller"]))
    removed = unlearner.filter_by_ledger(ledger, rows, cleaned=clean)
    assert [row.row for row in removed] == list(range(1, len(hers) + 1))


def test_an_old_store_opens_whole(old_store):
    hobby, summary = old_store.entries()
    assert hobby.text == "Bram Tully keeps bees in Zürich."
    assert (hobby.subject, hobby.source, hobby.data) == ("Bram", "chat-7", {"hives": 3})
    assert list(summary.derived_from) == [hobby.id]
    assert old_store.get(key="hobby") == hobby
    assert old_store.search("bees in zurich", 1)[0].id == hobby.id


def test_an_old_store_honours_its_old_request(old_store):
    receipt = Receipt.model_validate(stored(FORMAT_1 / "receipt.json"))
    assert not lost(FORMAT_1 / "receipt.json", receipt)
    assert old_store.verify(receipt).ok
    with pytest.raises(Refused):
        old_store.add("ORLA FINCH is allergic to penicillin")


def test_a_store_of_format_2_opens_whole_and_honours_its_request(tmp_path):
    receipt = Receipt.model_validate(stored(FORMAT_2 / "receipt.json"))
    with restored(FORMAT_2 / "memory.sql", tmp_path) as memory:
        lift, item = memory.entries()
        assert memory.verify(receipt).ok
        assert memory.verify().mentions == receipt.mentions == [lift.id]
        assert memory.entries(subject="bram tully") == [lift]
        assert memory.entries(subject="users.ivo") == [item]
        assert memory.forget(subject="Orla OFinch", mentions="keep").status == "done"
        for text in ("Her blood group is A+", "我记得她住在青石镇"):
            with pytest.raises(Refused):
                memory.add(text, "Orla O’Finch")
        assert memory.add("Her blood group is A-", "Orla O’Finch")


def test_an_old_store_takes_a_new_request(old_store, tmp_path):
    assert len(old_store.forget(subject="bram").removed) == 2
    assert old_store.verify().ok
    assert b"bees" not in on_disk(tmp_path)


def test_the_signed_report_of_a_batch_opens_whole(tmp_path):
    assert not unlearner.verify(FORMAT_3, key=FORMAT_3 / "key.pub").receipt_fault
    report = read_report(FORMAT_3)
    assert not lost(FORMAT_3 / "report.json", report)
    write_report(report, tmp_path)
    assert "CASE-B" in (tmp_path / "report.html").read_text("utf-8")


def test_a_report_with_facts_opens_whole(tmp_path):
    report = read_report(FORMAT_3 / "name")
    assert not lost(FORMAT_3 / "name" / "report.json", report)
    write_report(report, tmp_path)
    assert report.findings.facts[0].word in (tmp_path / "report.html").read_text("utf-8")


def test_a_ledger_of_format_2_still_has_its_probes_and_finds_its_requesters(tmp_path):
    ledger = Ledger(shutil.copytree(FORMAT_3, tmp_path / "old") / "ledger")
    greta, pavel = ledger.stored_probes().values()
    assert "Zumbrix" in " ".join(greta.secrets)
    assert any("Pavel Novak" in example.prompt for example in pavel.prompts)
    rows, clean = tmp_path / "rows.txt", tmp_path / "clean.txt"
    rows.write_text("OLSEN, GRETA rang.\nKarin Lund rang.\n")
    unlearner.filter_by_ledger(ledger.path, rows, cleaned=clean)
    assert clean.read_text() == "Karin Lund rang.\n"
