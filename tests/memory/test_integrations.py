import asyncio
import json
import os
import sqlite3
import sys
from collections import UserDict
from contextlib import closing, nullcontext
from datetime import datetime
from functools import partial
from types import MappingProxyType
from typing import TypedDict

import pytest
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from mcp import StdioServerParameters
from mcp.client.client import Client
from stores import on_disk

from unlearner import InputError, RunError
from unlearner.integrations.langgraph import ForgettingStore
from unlearner.memory import Refused

FACT = "Dana is allergic to Zyxomycin."
DANA = ("users", "dana")


class State(TypedDict):
    said: str
    recalled: list[str]


def test_deleting_inside_a_graph_forgets(memory, tmp_path):
    def act(state):
        store = get_store()
        if state["said"] == "forget":
            store.delete(("users", "dana"), "allergy")
        else:
            store.put(("users", "dana"), "allergy", {"text": state["said"]})
            link = [["users", "dana"], "allergy"]
            store.put(("wards",), "3", {"text": "No Zyxomycin.", "derived_from": [link]})
        return {}

    async def recall(state):
        hits = await get_store().asearch((), query="allergic")
        return {"recalled": [item.value["text"] for item in hits]}

    builder = StateGraph(State).add_sequence([act, recall]).add_edge(START, "act")
    graph = builder.compile(store=ForgettingStore(memory))

    def say(text):
        return asyncio.run(graph.ainvoke({"said": text}))["recalled"]

    assert say(FACT) == [FACT, "No Zyxomycin."]
    assert say("forget") == []
    assert b"zyxomycin" not in on_disk(tmp_path).lower()
    with pytest.raises(Refused):
        say(FACT)


def test_the_store_answers_as_langgraphs_own_does(memory):
    def answers(store):
        spaces = [("a",), ("a", "b"), ("a", "b", "c"), ("ab", "c"), ('a"/', "c")]
        for n, space in enumerate(spaces):
            store.put(space, "k", {"n": n, "more": {"odd": n % 2}, "tags": ["x"]})
        store.put(("a",), "empty", {"n": 0}, index=False)
        store.put(("a", "b"), "k", {"n": 9})
        store.delete(("ab", "c"), "k")
        store.delete(("ab", "c"), "never")
        filters = [
            None,
            {"n": {"$gte": 2}},
            {"more": {"odd": 0}},
            {"tags": ["x"]},
            {"n": {"$ne": 0}},
        ]
        return [
            [store.get(space, "k") and store.get(space, "k").value for space in spaces],
            [
                sorted((item.namespace, item.key) for item in store.search(prefix, filter=wanted))
                for prefix in ((), ("a",), ("a", "b"))
                for wanted in filters
            ],
            len(store.search((), limit=2, offset=4)),
            store.list_namespaces(prefix=("a", "*")),
            store.list_namespaces(suffix=("b", "c")),
            store.list_namespaces(max_depth=1, limit=1, offset=1),
        ]

    assert answers(ForgettingStore(memory)) == answers(InMemoryStore())


def test_an_update_keeps_its_creation_time_and_only_named_fields_are_searched(memory):
    store = ForgettingStore(memory)
    store.put(("a",), "k", {"title": "one"})
    first = store.get(("a",), "k")
    store.put(("a",), "k", {"title": "plum", "body": "fig"}, index=["title"])
    store.put(("a",), "hidden", {"title": "plum"}, index=False)
    [hit] = store.search(("a",), query="plum")
    assert first.created_at == hit.created_at < hit.updated_at
    assert hit.score > 1.4 > 0.9 > store.search(("a",), query="fig")[0].score


def test_the_official_client_uses_the_server(tmp_path, embedder):
    arguments = ["-m", "unlearner", "memory", "--db", tmp_path / "agent.db", "--embedder", embedder]
    server = StdioServerParameters(
        command=sys.executable, args=[*map(str, arguments), "serve"], env=dict(os.environ)
    )

    async def converse():
        async with Client(server) as client:

            async def call(tool, **given):
                result = await client.call_tool(tool, given)
                return result.content[0].text if result.is_error else result.structured_content

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools.keys() == {"remember", "recall", "forget", "verify"}
            assert [n for n in tools if tools[n].annotations.read_only_hint] == ["recall"]
            assert [n for n in tools if tools[n].annotations.destructive_hint] == ["forget"]
            assert not any(tool.input_schema["additionalProperties"] for tool in tools.values())
            note = await call("remember", text=FACT, subject="dana")
            assert "no argument preview" in await call("forget", subject="dana", preview=True)
            assert "no argument owner" in await call("recall", query="allergic", owner="eli")
            assert (await call("recall", query="allergic"))["hits"][0]["id"] == note["id"]
            assert len((await call("forget", subject="dana", dry_run=True))["selected"]) == 1
            assert (await call("forget", subject="dana"))["removed"] == [note["id"]]
            assert (await call("forget", subject="dana"))["status"] == "done"
            await call("remember", text="Runs.", subject="eli")
            for dry_run in (False, True):
                assert "Did you mean 'eli'?" in await call(
                    "forget", subject="elli", dry_run=dry_run
                )
            await call("forget", subject="eli")
            assert "repeats" in await call("remember", text=FACT)
            assert await call("recall", query="allergic") == {"hits": []}
            assert (await call("verify"))["ok"]

    asyncio.run(converse())
    assert b"zyxomycin" not in on_disk(tmp_path).lower()


def test_the_command_says_what_it_missed_and_what_it_left(command, memory):
    memory.add(FACT, "dana")
    left = memory.add("Eli drives Dana to dialysis.", "eli")
    run = partial(command, "memory", "--db", memory.path)
    for options in ([], [], ["--json"], ["--dry-run"], ["--model", "m", "--out", "unused"]):
        status, printed, error = run("forget", "--subject", "dnaa", *options)
        assert (status, "done" in printed, "Did you mean 'dana'?" in error) == (2, False, True)
    for options, expected in ((["--dry-run"], 0), ([], 3), (["--json"], 3)):
        status, printed, _ = run("forget", "--subject", "dana", *options)
        assert (status, left in printed) == (expected, True)
    assert run("verify")[0] == 3
    assert run("forget", "--subject", "dana", "--mentions", "keep")[0] == 0
    status, printed, _ = run("verify")
    assert (status, left in printed) == (0, True)
    assert run("forget", "--subject", "dana", "--device", "cpu")[0] == 2


@pytest.mark.parametrize(
    ("deleted", "put", "is_repeat"),
    [
        ({"dark_mode": True}, {"newsletter": True}, False),
        ({"enabled": True}, {"enabled": True}, False),
        ({"value": "Ludlow"}, {"value": "Ludlow"}, False),
        ({"allergy": "peanuts"}, {"likes": "peanuts"}, False),
        ({"left": {"eye": "blind"}}, {"right": {"eye": "blind"}}, False),
        ({"owes": "Eli", "lent": "Finn"}, {"lent": "Eli", "owes": "Finn"}, False),
        ({"at": "2031-04-05T10:11:12", "a": "x"}, {"at": "2031-04-05T10:11:12", "a": "y"}, False),
        ({"allergy": "peanuts", "since": 2019}, {"since": 2019, "allergy": "Peanuts"}, True),
        ({"text": "Has asthma."}, {"content": "Has asthma."}, True),
        ({"text": FACT}, {"title": "Ward", "body": FACT}, True),
    ],
)
def test_a_value_is_known_by_its_fields_too(memory, deleted, put, is_repeat):
    store = ForgettingStore(memory)
    store.put(DANA, "first", deleted)
    store.delete(DANA, "first")
    with pytest.raises(Refused):
        store.put(DANA, "first", deleted)
    with pytest.raises(Refused) if is_repeat else nullcontext():
        store.put(DANA, "second", put)
    store.put(("users", "eli"), "first", deleted)


def test_a_namespace_goes_whole_and_alone(memory):
    store, letter = ForgettingStore(memory), {"subject": "Your scan", "body": "It is clear."}
    hers = [DANA, (*DANA, "mail", "2031"), ("Users", "Dána", "notes")]
    others = [
        ("users",),
        ("users", "dana2"),
        ("users", "dana-b"),
        ("users", "dan", "a"),
        ("x", *DANA),
    ]
    for space in hers + others:
        store.put(space, "letter", letter)
    assert len(memory.entries(subject="users.dana")) == len(hers)
    assert memory.forget(subject="users.dana").status == "done"
    assert [item.namespace for item in store.search(())] == others
    with pytest.raises(Refused):
        store.put((*DANA, "elsewhere"), "copy", letter)
    store.put(("users", "finn"), "letter", letter)


def test_a_deletion_that_did_not_finish_raises_and_can_be_repeated(memory, tmp_path):
    store = ForgettingStore(memory)
    store.put(DANA, "allergy", {"text": FACT})
    with closing(sqlite3.connect(memory.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM memories").fetchall()
        with pytest.raises(RunError, match="not yet erased"):
            store.delete(DANA, "allergy")
    store.delete(DANA, "allergy")
    assert b"zyxomycin" not in on_disk(tmp_path).lower()


def test_the_commands(command, tmp_path, embedder):
    def run(*arguments):
        return command("memory", "--db", tmp_path / "agent.db", "--embedder", embedder, *arguments)

    assert run("forget", "--subject", "dana")[0] == run("add", " ")[0] == 2
    assert not list(tmp_path.iterdir())
    note = run("add", f"{FACT}\x1b[2J", "--subject", "dana")[1].strip()
    run("add", "No Zyxomycin.", "--derived-from", note)
    assert f"{note}  {FACT}\\x1b[2J" in run("search", "allergic")[1]
    assert "2 would go" in run("forget", note, "--dry-run")[1]
    assert run("forget", note, "--model", "m")[0] == 2
    status, printed, _ = run("forget", "--subject", "Dana", "--json")
    assert (status, len(json.loads(printed)["removed"])) == (0, 2)
    assert json.loads(run("search", "allergic", "--json")[1]) == []
    (tmp_path / "receipt.json").write_text(printed, encoding="utf-16")
    assert run("verify", "--receipt", tmp_path / "receipt.json")[0] == 0
    (tmp_path / "receipt.json").write_text(printed.replace(note, "0" * 16))
    assert run("verify", "--receipt", tmp_path / "receipt.json")[0] == 3


def test_ids_that_differ_only_in_case_are_different_users(memory):
    store, ids = ForgettingStore(memory), ["kP9w", "Kp9W", "kp9w", "KP9W"]
    for user in ids:
        store.put(("u", user), "allergy", {"text": FACT})
    assert memory.forget(subject="u.kP9w").status == "done"
    assert [item.namespace[1] for item in store.search(("u",))] == ids[1:]
    store.put(("u", "Kp9W"), "again", {"text": FACT})
    with pytest.raises(Refused):
        store.put(("u", "kP9w"), "again", {"text": FACT})


@pytest.mark.parametrize("text", [FACT, "Has asthma."])
def test_a_value_that_stayed_under_another_key_can_be_updated(memory, text):
    store = ForgettingStore(memory)
    for key in ("first", "second"):
        store.put(DANA, key, {"text": text})
    store.put(DANA, "secret", {"text": "Her spare key is under the mat."})
    for key in ("first", "secret"):
        store.delete(DANA, key)
    store.put(DANA, "second", {"text": text})
    store.put(DANA, "second", {"text": text, "confirmed": True})
    with pytest.raises(Refused):
        store.put(DANA, "second", {"text": text, "more": "Her spare key is under the mat."})


@pytest.mark.parametrize("links", [7, [7], [(DANA, 7)], ("7",)])
def test_a_key_that_is_a_number_can_be_derived_from(memory, links):
    store = ForgettingStore(memory)
    store.put(DANA, 7, {"text": FACT})
    store.put(DANA, 8, {"text": "Avoid it.", "derived_from": links})
    with pytest.raises(InputError, match="lists keys"):
        store.put(DANA, 9, {"text": "Avoid it.", "derived_from": [{"key": 7}]})
    store.delete(DANA, 7)
    assert store.search(DANA) == []


def test_filters_compare_numbers_in_texts_as_langgraph_does(memory):
    found = []
    for store in (ForgettingStore(memory), InMemoryStore()):
        for key, age in enumerate(["10", "9", 4, 12.5]):
            store.put(DANA, key, {"age": age, "tags": [{"n": age}]})
        filters = [{"age": {"$gt": 5}}, {"age": {"$lte": "9"}}, {"tags": [{"n": {"$gt": 9}}]}]
        found.append([[item.key for item in store.search(DANA, filter=f)] for f in filters])
    assert found[0] == found[1] == [["0", "1", "3"], ["1", "2"], ["0", "3"]]


def test_any_mapping_and_dates_are_stored_as_json(memory):
    store, day = ForgettingStore(memory), datetime(2031, 4, 5, 10, 11)
    store.put(DANA, "visit", MappingProxyType({"at": day, "by": UserDict(n=1), "subject": 1042}))
    expected = {"at": "2031-04-05T10:11:00", "by": {"n": 1}, "subject": 1042}
    assert [item.value for item in store.search(DANA, filter={"at": {"$gte": day}})] == [expected]
    with pytest.raises(InputError, match="cannot be stored"):
        store.put(DANA, "odd", {"thing": object()})
    assert len(memory.forget(subject="1042").removed) == 1
