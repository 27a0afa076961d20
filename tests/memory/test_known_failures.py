"""Each of these has been reported against another memory product."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from stores import embed, on_disk, opened

from unlearner import InputError
from unlearner.memory import Draft, Refused

FACT = "Dana is allergic to Zyxomycin."


def is_gone(folder):
    return b"zyxomycin" not in on_disk(folder).lower()


def test_no_history_queue_or_free_page_keeps_text_terms_or_vectors(memory, tmp_path):
    texts = [f"Zyxomycin{n} " + "and so on " * (n % 7) ** 4 for n in range(60)]
    for n, text in enumerate(texts):
        memory.add_many([Draft(text, "dana", data=[text]), *(f"Note {n} {m}" for m in range(9))])
    vectors = memory._db.column("SELECT vector FROM memories WHERE subject = 'dana'")
    assert np.frombuffer(vectors[0], "<f2") @ embed(texts[:1])[0] > 0
    assert vectors[0] in on_disk(tmp_path)
    assert not is_gone(tmp_path)
    assert memory.forget(subject="dana").status == "done"
    assert is_gone(tmp_path)
    left = on_disk(tmp_path)
    assert not any(vector[:16] in left for vector in vectors)


def test_more_than_a_page_of_records_goes(memory):
    memory.add_many(Draft(f"Visit {n}", "dana") for n in range(1200))
    assert len(memory.forget(subject="dana").removed) == 1200
    assert not memory.search("visit")


def test_entities_and_their_links_go(memory):
    note = memory.add(FACT, "dana")
    memory.add("Zyxomycin: a drug.", derived_from=[note], kind="entity")
    memory.forget(note)
    for table in ("memories", "lineage", "terms"):
        assert memory._db.value(f"SELECT count(*) FROM {table}") == 0


def test_an_entity_that_nothing_could_reach_is_refused(memory):
    with pytest.raises(InputError, match="no request"):
        memory.add("Zyxomycin: a drug.", kind="entity")


@pytest.mark.parametrize(
    ("summarise", "left"),
    [(" ".join, 2), (None, 1), (lambda _: 1 / 0, 1), (lambda _: "", 1), (lambda _: FACT, 1)],
)
def test_a_shared_summary_never_keeps_the_fact(tmp_path, summarise, left):
    with opened(tmp_path, summarise=summarise) as memory:
        sources = [memory.add(FACT, "dana"), memory.add("Eli is on ward 3.")]
        memory.add("Ward 3: no Zyxomycin.", derived_from=sources, kind="entity")
        memory.forget(subject="dana")
        assert len(memory.entries()) == left
        assert is_gone(tmp_path)


def test_a_late_writer_cannot_bring_a_thread_back(memory, tmp_path):
    note = memory.add(FACT, source="thread 1")
    with opened(tmp_path) as late:
        [seen] = late.search("allergic")
        memory.forget(source="thread 1")
        for draft in (Draft("No Zyxomycin for her.", derived_from=[note]), Draft(seen.text)):
            with pytest.raises(Refused):
                late.add_many([draft])
    assert is_gone(tmp_path)


def test_another_connection_serves_nothing_from_its_cache(memory, tmp_path):
    memory.add(FACT, "dana")
    with opened(tmp_path) as other:
        assert other.search(FACT)
        memory.forget(subject="dana")
        assert not other.search(FACT)
        assert not other._index._vectors[0].any()


def test_recall_is_blocked_before_the_summariser_has_answered(tmp_path):
    seen = []

    def summarise(texts):
        with opened(tmp_path) as other:
            seen.extend(hit.text for hit in other.search("Zyxomycin"))
        return "All is well."

    with opened(tmp_path, summarise=summarise) as memory:
        sources = [memory.add(FACT), memory.add("Eli runs.")]
        memory.add("Zyxomycin; running.", derived_from=sources)
        assert memory.forget(sources[0]).regenerated
    assert seen == ["Eli runs."]


def test_a_reader_makes_the_receipt_pending_until_it_ends(memory, tmp_path):
    memory.add(FACT, "dana")
    with closing(sqlite3.connect(memory.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM memories").fetchall()
        assert memory.forget(subject="dana").status == "pending"
        assert memory.forget(subject="dana").status == "pending"
        assert not is_gone(tmp_path)
        assert not memory.search(FACT)
        assert not memory.verify().ok
    assert memory.verify().ok
    assert is_gone(tmp_path)
