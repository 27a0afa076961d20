import asyncio
import json
import sys
from typing import TypedDict

import pytest
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from mcp import StdioServerParameters
from mcp.client.client import Client
from stores import on_disk

from unlearner.integrations.langgraph import ForgettingStore
from unlearner.memory import Refused

FACT = "Dana is allergic to Zyxomycin."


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
        found = await get_store().asearch((), query="allergic")
        return {"recalled": [item.value["text"] for item in found]}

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
    [found] = store.search(("a",), query="plum")
    assert first.created_at == found.created_at < found.updated_at
    assert found.score > 1.4 > 0.9 > store.search(("a",), query="fig")[0].score


def test_the_official_client_uses_the_server(tmp_path, embedder):
    arguments = ["-m", "unlearner", "memory", "--db", tmp_path / "agent.db", "--embedder", embedder]
    server = StdioServerParameters(command=sys.executable, args=[*map(str, arguments), "serve"])

    async def converse():
        async with Client(server) as client:

            async def call(tool, **given):
                result = await client.call_tool(tool, given)
                return result.content[0].text if result.is_error else result.structured_content

            tools = {tool.name for tool in (await client.list_tools()).tools}
            assert tools == {"remember", "recall", "forget", "verify"}
            note = await call("remember", text=FACT, subject="dana")
            assert (await call("recall", query="allergic"))["hits"][0]["id"] == note["id"]
            assert len((await call("forget", subject="dana", dry_run=True))["selected"]) == 1
            assert (await call("forget", subject="dana"))["removed"] == [note["id"]]
            assert "repeats" in await call("remember", text=FACT)
            assert await call("recall", query="allergic") == {"hits": []}
            assert (await call("verify"))["ok"]

    asyncio.run(converse())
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
