"""Format 1's own code wrote the dumped store, with one request held and one half done."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from stores import on_disk, opened, restored

from unlearner.integrations.langgraph import ForgettingStore
from unlearner.memory import Refused, migration

DUMP = Path(__file__).with_name("unfinished_format_1.sql")
FORGOTTEN = {
    "Łucja": "Łucja mieszka w Łodzi od dawna.",
    "هدى": "هي تَسْكُنُ قرب المدرسة القديمة.",
    "mali": "เธอแพ้ยาเพนิซิลลิน",
    "Kai Oʻili": "Weighs 70 kg at 1.8 m² on Oʻahu.",
    "zed": "Has type A+ blood, says Zeph\u200byr.",
    "ines": "Elle a un rein greffé.",
}


@pytest.fixture
def old(tmp_path):
    with restored(DUMP, tmp_path) as memory:
        yield memory


def test_it_still_refuses_what_it_forgot_in_any_script(old):
    for subject, text in FORGOTTEN.items():
        for draft in ((text, subject), (text,), (f"Again: {text}", subject)):
            with pytest.raises(Refused):
                old.add(*draft)
        assert old.forget(subject=subject).status == "done"
    with pytest.raises(Refused):
        ForgettingStore(old).put(("users", "tam"), "dark", {"dark_mode": True})
    assert old.add(FORGOTTEN["ines"], "bram")
    assert old.forget(subject="typo").status == "no_match"


def test_what_it_holds_is_found_by_the_new_foldings(old):
    [sailor] = old.entries(subject="Soren D'Arcy", source="entretien d'ete")
    for query, text in (("tromso", sailor.text), ("bialystok", "A hidden note.")):
        assert old._db.column(
            "SELECT text FROM terms JOIN memories USING (serial) WHERE term = ?", query
        ) == [text]
    copy = old.add(sailor.text)
    assert set(old.forget(sailor.id).removed) == {sailor.id, copy}
    assert len(old.forget(subject="users.tam").removed) == 1
    old.forget(subject="nessa")
    assert old.get(key="locker9").subject == "osric"


def test_a_half_done_request_is_finished_and_a_held_one_stays_held(old, tmp_path):
    assert b"halfomycin" not in on_disk(tmp_path).lower()
    inspection = old.verify()
    [pending] = inspection.pending
    assert not inspection.problems
    assert [entry.subject for entry in old.erasure.held(pending.id)[0]] == ["tilda"]
    assert old.forget(subject="tilda").status == "done"
    assert old.verify(pending).ok
    assert b"heldomycin" not in on_disk(tmp_path).lower()


def test_a_migration_that_is_cut_short_changes_nothing(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(migration, "_unlink_other_subjects", lambda _: 1 / 0)
        restored(DUMP, tmp_path)
    with closing(sqlite3.connect(tmp_path / "agent.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
    with opened(tmp_path) as memory:
        assert len(memory.entries()) == 4
