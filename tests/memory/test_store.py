import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from stores import embed, on_disk, opened

from unlearner import InputError
from unlearner.memory import Draft, Memory, Refused

FACT = "Dana is allergic to Zyxomycin."


def test_search_goes_by_meaning_and_by_keywords(tmp_path):
    meanings = {"cat": [1, 0], "kitten": [1, 0.1], "tax 7741": [0, 1], "tax 9902": [0, 1]}
    with opened(tmp_path, embed=lambda texts: [meanings.get(t, [0, 1]) for t in texts]) as memory:
        memory.add_many(["cat", "tax 7741", "tax 9902"])
        assert memory.search("kitten", k=1)[0].text == "cat"
        assert [hit.text for hit in memory.search("7741")] == ["tax 7741", "tax 9902", "cat"]


def test_search_can_be_narrowed_past_any_number_of_better_hits(memory):
    memory.add_many([f"blood pressure {n}" for n in range(300)])
    wanted = memory.add("A knee.", "Eli", source="ward", kind="entity")
    filters = [{"subject": "ELI "}, {"source": "Ward"}, {"kind": "entity"}]
    for narrowing in [*filters, {"accept": lambda entry: entry.subject}]:
        assert [hit.id for hit in memory.search("blood pressure", **narrowing)] == [wanted]


@pytest.mark.parametrize("way", ["ids", "subject", "source"])
def test_forgetting_reaches_every_depth_and_nothing_else(memory, way):
    note, other = memory.add(FACT, "dana", source="call 1"), memory.add("Eli runs.", "eli")
    summary = memory.add("One is allergic, one runs.", derived_from=[note, other])
    thought = memory.add("Ask first.", derived_from=summary, kind="reflection")
    assert memory.get(summary).references == 2
    selector = {way: {"ids": [note], "subject": " Dana", "source": "Call  1"}[way]}
    assert memory.forget(**selector, dry_run=True).removed == [note, summary, thought]
    assert len(memory.entries()) == 4
    receipt = memory.forget(**selector)
    assert (receipt.status, set(receipt.removed)) == ("done", {note, summary, thought})
    assert [entry.id for entry in memory.entries()] == [other]
    assert memory.forget(**selector).removed == []
    assert memory.verify(receipt).ok


def test_shared_memories_are_written_anew_in_order(tmp_path):
    with opened(tmp_path, summarise=lambda texts: f"So: {' '.join(texts)}") as memory:
        note, other = memory.add(FACT, "dana"), memory.add("Eli runs.")
        first = memory.add("Zyxomycin; running.", derived_from=[note, other])
        second = memory.add("More on Zyxomycin.", derived_from=[first], kind="reflection")
        memory.add("Only Zyxomycin.", derived_from=[note])
        assert memory.forget(note, dry_run=True).regenerated == [first, second]
        anew = memory.forget(note).regenerated
        assert [e.text for e in memory.entries()] == [f"{'So: ' * n}Eli runs." for n in range(3)]
        assert memory.get(anew[second]).derived_from == (anew[first],)
        assert set(memory.forget(first).removed) == set(anew.values())
        assert memory.verify().ok


def test_a_chain_of_derivations_may_be_deeper_than_any_recursion_limit(memory):
    """Python and SQLite both stop at a depth of 1,000."""
    memory._db.run("PRAGMA synchronous = OFF")
    first = last = memory.add(FACT)
    for step in range(2_500):
        last = memory.add(f"Step {step}", derived_from=[last], search_text="")
    assert len(memory.forget(first).removed) == 2_501
    assert not memory.entries()


@pytest.mark.parametrize(
    "text", [FACT, "DANA  is allergic to zyxomycin", "I recall that Dana is allergic to Zyxomycin!"]
)
def test_a_repeat_is_refused_unless_it_is_allowed(memory, text):
    memory.forget(memory.add(f"She rang. {FACT}", "dana"))
    for subject in (None, "dana", "DÁNA"):
        with pytest.raises(Refused):
            memory.add(text, subject)
    assert memory.get(memory.add(text, allow_repeat=True)).text == text


def test_the_same_words_about_someone_else_stay_and_may_come(memory):
    words = "Has a severe nut allergy."
    _, copy, other = (memory.add(words, subject) for subject in ("dana", None, "eli"))
    assert copy in memory.forget(subject="dana").removed
    assert [e.id for e in memory.entries()] == [other]
    assert memory.add(words, "finn")
    with pytest.raises(Refused):
        memory.add(words, "Dana")


def test_a_refused_batch_stores_nothing(memory):
    memory.forget(memory.add(FACT))
    with pytest.raises(Refused):
        memory.add_many(["Fine.", FACT])
    assert not memory.entries()


def test_a_key_keeps_the_lineage_of_its_earlier_values(memory, tmp_path):
    old = memory.add(FACT, key="profile", data={"n": 1})
    summary = memory.add("Avoid Zyxomycin.", derived_from=[old])
    new = memory.add("Dana is well.", key="profile", data={"n": 2})
    assert (memory.get(old), memory.get(key="profile").data) == (None, {"n": 2})
    assert {hit.id for hit in memory.search(FACT)} == {summary, new}
    memory.forget(new)
    assert not memory.entries()
    assert b"zyxomycin" not in on_disk(tmp_path).lower()


def test_receipts_and_the_log_hold_no_text(memory, tmp_path):
    memory.add(FACT, "Quillon", source="Wexbury")
    receipt = memory.forget(subject="Quillon")
    kept = (on_disk(tmp_path) + receipt.model_dump_json().encode()).lower()
    assert not any(word in kept for word in (b"zyxomycin", b"quillon", b"wexbury"))


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE log SET entry = replace(entry, 'block', 'other')", "edited at entry 3"),
        ("DELETE FROM log WHERE position = 2", "edited at entry 3"),
        ("DELETE FROM log WHERE position > 3", "newest entries are missing"),
        ("UPDATE memories SET id = (SELECT id FROM forgotten)", "forgotten memories are back"),
        ("DELETE FROM memories", "deleted without a request"),
        ("DELETE FROM forgotten", "no longer on record"),
        ("INSERT INTO terms VALUES ('zyxomycin', 1)", "index terms"),
    ],
)
def test_verify_finds_an_edit(memory, edit, problem):
    memory.forget([memory.add(FACT), memory.add("Eli runs.")][0])
    with closing(sqlite3.connect(memory.path)) as editor, editor:
        editor.execute(edit)
    assert problem in " ".join(memory.verify().problems)


def test_a_receipt_shows_that_the_store_was_rolled_back(memory, tmp_path):
    note = memory.add(FACT)
    (tmp_path / "old").mkdir()
    memory._db.run("VACUUM INTO ?", str(tmp_path / "old" / "agent.db"))
    receipt = memory.forget(note)
    with opened(tmp_path / "old") as restored:
        assert restored.verify().ok
        assert len(restored.verify(receipt).problems) == 2


def test_threads_share_one_store(memory):
    def work(n):
        note = memory.add(f"Visitor {n} came by today.", f"v{n}")
        return memory.forget(note).status if n % 2 else memory.search("visitor")[0].kind

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(24))) == {"done", "episode"}
    assert len(memory.entries()) == 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add(" "), "empty"),
        (lambda m: m.add(b"x"), "must be text"),
        (lambda m: m.add("x" * 1_000_001), "limit"),
        (lambda m: m.add("\ud800"), "not valid"),
        (lambda m: m.add("x", derived_from=["nope"]), "no memory 'nope'"),
        (lambda m: m.add("x", kind="dream"), "no kind"),
        (lambda m: m.add_many([Draft("x", data=object())]), "JSON"),
        (lambda m: m.search("x", k=0), "at least 1"),
        (lambda m: m.forget(), "in one way"),
        (lambda m: m.forget(subject=""), "empty"),
        (lambda m: m.forget(subject="a", source="b"), "in one way"),
        (lambda m: m.forget([m.entries()[0].id, "typo"]), "nothing was forgotten"),
    ],
)
def test_bad_input_changes_nothing(memory, call, message):
    memory.add(FACT, "a")
    with pytest.raises(InputError, match=message):
        call(memory)
    assert len(memory.entries()) == 1


def test_awkward_text_comes_back_as_it_was(memory):
    texts = [
        "'); DROP TABLE memories; -- \" OR *",
        "a\0b",
        "ダナはペニシリンにアレルギーがある",
        "🙂",
    ]
    for text in texts:
        memory.add(text, text)
    assert [memory.search(text, 1, subject=text)[0].text for text in texts] == texts
    assert [len(memory.forget(subject=text).removed) for text in texts] == [1] * 4


@pytest.mark.parametrize(
    "other", [lambda t: np.ones((len(t), 3)), lambda t: embed(t) * np.nan, lambda t: "no", None]
)
def test_vectors_of_another_kind_are_refused_but_forgetting_needs_none(memory, tmp_path, other):
    note = memory.add(FACT)
    with opened(tmp_path, embed=other) as second:
        for call in (second.add, second.search):
            with pytest.raises(InputError):
                call("Eli runs.")
        assert second.forget(note).status == "done"


@pytest.mark.parametrize("sql", ["CREATE TABLE theirs (x)", "PRAGMA user_version = 3", None])
def test_another_file_is_left_alone(tmp_path, sql):
    path = tmp_path / "agent.db"
    if sql is None:
        path.write_text("some notes\n" * 100)
    else:
        if "user_version" in sql:
            opened(tmp_path).close()
        with closing(sqlite3.connect(path)) as other:
            other.execute(sql)
    before = path.read_bytes()
    with pytest.raises(InputError):
        Memory(path)
    assert path.read_bytes() == before
