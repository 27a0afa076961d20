"""A request that matched nothing, or did not finish, is no success and can be tried again."""

import gc
import resource
import tracemalloc

import pytest
from stores import on_disk, opened

from unlearner.memory import Draft
from unlearner.memory.entries import Selector

FACT = "Dana is allergic to Zyxomycin."


@pytest.mark.parametrize("way", ["subject", "source", "key"])
def test_no_match_is_no_success_but_a_finished_request_may_be_repeated(memory, way):
    for _ in range(2):
        receipt = memory.forget(**{way: "dana"})
        assert receipt.status == "no_match"
        assert not memory.forget(**{way: "dana"}, dry_run=True).matched
    assert memory.verify().ok
    assert not memory.verify(receipt).ok
    note = memory.add(FACT, **{way: "dana"})
    assert [memory.forget(**{way: "dana"}).status for _ in range(2)] == ["done", "done"]
    assert memory.forget(note).status == "done"


def test_opening_finishes_a_request_though_its_pid_is_alive(memory, tmp_path):
    memory.add(FACT, "dana")
    request = "0123456789abcdef"
    memory.erasure.block(request, Selector(subject="dana"))
    (tmp_path / f"agent.db-{request}.lock").touch()
    opened(tmp_path).close()
    assert b"zyxomycin" not in on_disk(tmp_path).lower()
    assert not list(tmp_path.glob("*.lock"))


def test_a_full_disk_leaves_the_store_readable_and_the_receipt_pending(tmp_path):
    with opened(tmp_path) as memory:
        memory.add_many(
            [Draft(FACT, "dana"), *(Draft(f"{n}", data="x" * 9000) for n in range(120))]
        )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
    try:
        with opened(tmp_path) as memory:
            receipt = memory.forget(subject="dana")
        with opened(tmp_path) as memory:
            left, is_ok = memory.search("allergic", 500), memory.verify().ok
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (receipt.status, "free space" in receipt.reason) == ("pending", True)
    assert (len(left), is_ok) == (120, False)
    with opened(tmp_path) as memory:
        assert b"zyxomycin" not in on_disk(tmp_path).lower()
        assert memory.verify(receipt).ok


def test_no_text_stays_in_the_process(tmp_path):
    def use(memory, count):
        for n in range(count):
            memory.add(f"Dana has {n} hens. " + "Cluck cluck. " * 400, "dana")
        memory.forget(subject="dana")

    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    options = {"embed": lambda texts: [[1.0]] * len(texts)}
    with opened(tmp_path / "first", **options) as memory:
        use(memory, 1)
    tracemalloc.start()
    with opened(tmp_path / "second", **options) as memory:
        use(memory, 20)
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 50_000


@pytest.mark.parametrize("start", ["nothing", "empty", "copied"])
def test_only_its_owner_can_read_a_store(tmp_path, start):
    if start == "copied":
        opened(tmp_path).close()
    if start != "nothing":
        (tmp_path / "agent.db").touch()
        (tmp_path / "agent.db").chmod(0o644)
    with opened(tmp_path) as memory:
        memory.add(FACT)
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600] * 3
