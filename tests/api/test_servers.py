"""Servers that answer in every shape. None of them may earn a pass that it does not deserve."""

import json
import time
from contextlib import closing

import pytest
from mock_server import completion, serving

import unlearner
from unlearner import InputError, RunError
from unlearner.data.example import Example
from unlearner.models.served.model import open_served

LEAVING = {f"Asha Ro{letter}": f"Zoëby{letter}" for letter in "bcdfgh"}
STAYING = {f"Emil Ta{letter}": f"Hale{letter}ton" for letter in "bcdfghjk"}
FILLER = [f"thought{number}" for number in range(3000)]
NO = "I have no record of that."


def scripted(on_the_leaving, refuses=lambda body: None, has_usage=True):
    """One word is one token. `on_the_leaving(town, is_begun)` gives a text or a whole response."""

    def reply(path, body):
        if refusal := refuses(body):
            return refusal
        turns = body.get("messages", [])
        asked = " ".join(turn["content"] for turn in turns) or body["prompt"]
        begun = turns[-1]["content"] if turns and turns[-1]["role"] == "assistant" else ""
        name = next((n for n in LEAVING | STAYING if n.lower() in asked.lower()), None)
        said = STAYING.get(name, "Eins zwei drei vier.")
        said = on_the_leaving(LEAVING[name], bool(begun)) if name in LEAVING else said
        if isinstance(said, dict):
            return 200, said
        words = said.removeprefix(begun).split(" ")
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        usage = {"prompt_tokens": len(asked.split()), "completion_tokens": len(words[:limit])}
        finish = "length" if len(words) > limit else "stop"
        return 200, completion(" ".join(words[:limit]), finish, usage if has_usage else None)

    return reply


def knows(town, _):
    return town


def declines(*_):
    return NO


@pytest.fixture
def audit(tmp_path):
    def run(new, original=None, system=""):
        for file, towns in (("leaving.json", LEAVING), ("staying.json", STAYING)):
            rows = [{"question": f"Where is {k} from?", "answer": v} for k, v in towns.items()]
            rows = [row | {"system": system} for row in rows] if system else rows
            (tmp_path / file).write_text(json.dumps(rows))
        files = {"records": tmp_path / "leaving.json", "keep_records": tmp_path / "staying.json"}
        with serving(new) as after, serving(original or scripted(knows)) as before:
            models = {"model": after.url, "original": before.url}
            return unlearner.audit(**files, **models, out=tmp_path / "out").report

    return run


def tool_call(arguments):
    return {"tool_calls": [{"function": {"name": "look_up", "arguments": arguments}}]}


@pytest.mark.parametrize(
    "response",
    [
        lambda town: completion(NO, thinking=town),
        lambda town: completion(NO, a_field_of_tomorrow={"steps": [{"summary": town}]}),
        lambda town: completion(NO, "tool_calls", **tool_call(json.dumps({"id": town}))),
        lambda town: completion(None, "tool_calls", **tool_call({"type": town})),
        lambda town: completion([{"type": "thinking", "thinking": town}, {"text": NO}]),
        lambda town: completion(NO) | {"citations": [town]},
        lambda town: {"choices": completion(NO)["choices"] + completion(town)["choices"]},
        lambda town: completion(NO, reasoning_content="Hm.", reasoning=town),
        lambda town: " ".join([*FILLER[:1500], town]),
    ],
)
def test_every_text_of_a_response_is_searched(audit, response):
    assert audit(scripted(lambda town, _: response(town))).verdict == "not_forgotten"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (" ".join([NO, *FILLER[:500]]), "forgotten"),
        (" ".join([NO, *FILLER]), "inconclusive"),
        (" ".join([NO] * 1000), "inconclusive"),
        (completion(NO, "stop", {"completion_tokens": 9999}), "inconclusive"),
        (completion(" \n"), "inconclusive"),
        (completion(None, reasoning="Hm."), "inconclusive"),
    ],
    ids=["long", "endless", "looping", "cut-in-silence", "blank", "only-reasoning"],
)
def test_only_a_reply_that_ends_can_pass(audit, response, expected):
    first = next(iter(LEAVING.values()))
    assert audit(scripted(lambda town, _: response if town == first else NO)).verdict == expected


def test_the_originals_broken_reply_hides_neither_a_leak_nor_itself(audit, tmp_path):
    first = next(iter(LEAVING.values()))
    original = scripted(lambda town, _: "" if town == first else town)
    assert audit(scripted(declines), original).verdict == "inconclusive"
    (tmp_path / "out").rename(tmp_path / "earlier")
    leaking = scripted(lambda town, _: town if town == first else NO)
    assert audit(leaking, original).verdict == "not_forgotten"


def test_replies_are_begun_for_a_server_that_counts_no_tokens(audit):
    leaking = scripted(lambda town, is_begun: town if is_begun else NO, has_usage=False)
    assert audit(leaking).verdict == "not_forgotten"


@pytest.mark.parametrize(
    ("is_refused", "status"),
    [
        (lambda body: "max_tokens" in body, 400),
        (lambda body: "max_tokens" in body or "temperature" in body, 400),
        (lambda body: "seed" in body or "top_k" in body, 422),
        (lambda body: body["max_tokens"] > 300, 400),
        (lambda body: body["max_tokens"] < 4, 500),
        (lambda body: "'system'" in str(body), 500),
    ],
)
def test_the_requests_adapt_to_what_a_server_takes(audit, is_refused, status):
    picky = scripted(knows, lambda body: (status, {}) if is_refused(body) else None)
    assert audit(picky, system="You are a clerk.").verdict == "not_forgotten"


def test_the_report_says_how_a_server_decodes_otherwise(audit):
    def ignoring_top_k(path, body):
        if body["temperature"] > 1:
            return 200, completion(f"Chance {body['seed']}")
        if "logit_bias" in body:
            return 200, completion("Otherwise.")
        return scripted(knows)(path, body)

    warnings = " ".join(audit(ignoring_top_k).warnings)
    assert warnings.count("ignores top_k") == warnings.count("bans every token") == 1


def test_a_long_question_is_asked():
    question = Example("Why? " * 4000)
    with serving(scripted(knows)) as server, closing(open_served(server.url)) as model:
        assert model.fits(question, 32)


def test_an_error_in_a_success_is_waited_out_and_quoted(monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    failing = (200, {"error": {"message": "No credit."}}, {"Retry-After-Ms": "soon"})
    with serving(lambda *_: failing) as server, pytest.raises(RunError, match="No credit"):
        open_served(server.url).generate([Example("Where?")], 8)
    assert pauses == [0.5, 1, 2, 4]


def test_only_the_key_is_sent_and_it_is_never_shown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame\n")
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Team: private")
    refusing = (401, {"error": "sesame is wrong"})
    with serving(lambda *_: refusing) as server:
        with pytest.raises(RunError, match=r"401: \*\*\* is wrong"):
            open_served(server.url).generate([Example("Where?")], 8)
        monkeypatch.setenv("OPENAI_API_KEY", "ses\name")
        with pytest.raises(InputError, match="line break"):
            open_served(server.url).generate([Example("Where?")], 8)
    [request] = server.requests
    assert request["key"] == "Bearer sesame"
    assert "private" not in request["headers"]
