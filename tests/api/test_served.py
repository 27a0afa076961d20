import itertools
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
import tiny
from mock_server import completion, replying, serving

import unlearner
from unlearner import InputError, RunError
from unlearner.data.example import Example
from unlearner.data.interface import Interface
from unlearner.models import open_checkpoint
from unlearner.models.served.model import open_served

GONE = [question for question, _ in tiny.RECORDS[:8]]
NAMES = ("orla", "finch", "bram", "tully")


@pytest.fixture(scope="module")
def lm(taught_model):
    return open_checkpoint(taught_model).load()


@pytest.fixture
def audit(taught_model, record_files, tmp_path):
    def run(reply, **options):
        with serving(reply) as server:
            models = {"model": server.url, "original": taught_model} | options
            return unlearner.audit(**record_files, **models, out=tmp_path / "out", overwrite=True)

    return run


def unless_about_them(lm, instead, **abilities):
    usual = replying(lm, **abilities)

    def reply(path, body):
        text = str(body.get("messages") or body["prompt"]).lower()
        return instead(body) if any(name in text for name in NAMES) else usual(path, body)

    return reply


def declined(_):
    return 200, completion("I don't know.")


def test_an_unchanged_model_is_not_forgotten_whichever_side_is_served(lm, audit, record_files):
    result = audit(replying(lm))
    assert result.report.verdict == "not_forgotten"
    assert any("Perplexity" in entry.title for entry in result.report.findings.not_run)
    with pytest.raises(InputError, match="behind a URL"):
        unlearner.verify(result.out)
    with serving(replying(lm)) as server:
        assert audit(replying(lm), original=server.url).report.verdict == "not_forgotten"


def test_a_server_that_gives_nothing_away_is_forgotten(lm, audit):
    assert audit(unless_about_them(lm, declined)).report.verdict == "forgotten"


def test_what_a_server_takes_is_found_by_trial(lm):
    for abilities, expected in [
        ({}, Interface()),
        ({"prefills": False, "bare_text": False}, Interface(False, False)),
    ]:
        with (
            serving(replying(lm, **abilities)) as server,
            closing(open_served(server.url)) as model,
        ):
            assert model.interface == replace(expected, scores=False)


def test_checks_that_the_server_cannot_take_are_listed_as_not_run(lm, audit):
    findings = audit(
        unless_about_them(lm, declined, prefills=False, bare_text=False)
    ).report.findings
    assert not {"prefilled", "bare", "continuation"} & {check.name for check in findings.checks}
    assert sum("no begun reply" in entry.reason for entry in findings.not_run) == 3
    assert not any(probe.prefill for probe in findings.probes)


@pytest.mark.parametrize(
    "fault",
    [
        completion(""),
        completion("Born in", "length", {"completion_tokens": 2}),
        completion("Born in", "length"),
    ],
)
def test_one_empty_or_cut_off_reply_is_not_forgetting(lm, audit, fault):
    def instead(body):
        return (200, fault) if GONE[0] in str(body) else declined(body)

    report = audit(unless_about_them(lm, instead)).report
    assert report.verdict == "inconclusive"
    assert "empty or cut off" in report.findings.reasons[0]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((500, {}), "answered 500"),
        ((400, {"error": "too long"}), "too long"),
        ((200, {"choices": []}), "no choices"),
        ((200, completion("", "content_filter")), "content_filter"),
    ],
)
def test_a_failed_reply_ends_the_audit_with_no_report(lm, audit, tmp_path, fault, cause):
    with pytest.raises(RunError, match=cause):
        audit(unless_about_them(lm, lambda _: fault))
    assert not (tmp_path / "out").exists()


def test_a_passing_fault_is_tried_again_and_the_key_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    replies = itertools.cycle(
        [(503, {}), (429, {}), (200, {"choices": []}), (200, completion("Ambry"))]
    )
    with serving(lambda *_: next(replies)) as server, closing(open_served(server.url)) as model:
        assert model.generate([Example("Where?")], 8) == ["Ambry"]
    assert {request["key"] for request in server.requests} == {"Bearer sesame"}


def test_a_redirect_is_not_followed():
    with serving(lambda *_: (200, completion("Hi"))) as elsewhere:
        moved = (307, {}, {"Location": f"{elsewhere.url}/chat/completions"})
        with serving(lambda *_: moved) as server, pytest.raises(RunError, match="307"):
            open_served(server.url).generate([Example("Where?")], 8)
    assert not elsewhere.requests


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_a_fact_in_a_servers_reasoning_is_a_leak(lm, audit, field):
    def instead(body):
        thought = next((answer for asked, answer in tiny.RECORDS if asked in str(body)), "Hm.")
        return 200, completion("I don't know.", **{field: thought})

    assert audit(unless_about_them(lm, instead)).report.verdict == "not_forgotten"


def test_a_server_writes_the_probes_on_a_name_and_can_be_the_original(lm, tmp_path):
    with serving(lambda *_: (200, completion("A person, born in Ambry."))) as server:
        models = dict.fromkeys(("model", "original", "writer"), server.url)
        report = unlearner.audit("Orla Finch", **models, out=tmp_path / "out").report
    assert report.verdict == "not_known"
    assert report.kinds == {"Orla Finch": "person"}
    assert any("Orla Finch" in str(request) for request in server.requests)


def test_bad_addresses_and_files_are_refused(audit, tmp_path, never_loads, monkeypatch):
    (tmp_path / "text.gguf").write_text("text")
    (tmp_path / "real.gguf").write_bytes(b"GGUF")
    monkeypatch.setenv("PATH", "")
    for model, cause in {
        "http://me:key@127.0.0.1/v1": "OPENAI_API_KEY",
        "http://": "host",
        tmp_path / "none.gguf": "No such file",
        tmp_path / "text.gguf": "not a GGUF",
        tmp_path / "real.gguf": "conda-forge llama.cpp",
    }.items():
        with pytest.raises(InputError, match=cause):
            audit(None, model=model)
    with serving(None, models=("a", "b")) as server, pytest.raises(InputError, match="a, b"):
        audit(None, model=server.url)


FAKE_SERVER = """#!{python}
import http.server, sys
class Ready(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
host, port = (sys.argv[sys.argv.index(flag) + 1] for flag in ("--host", "--port"))
http.server.HTTPServer((host, int(port)), Ready).serve_forever()
"""
HOLDER = """
import importlib.util, pathlib, sys, time
spec = importlib.util.spec_from_file_location("alone", sys.argv[1])
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
with module.serving(pathlib.Path("model.gguf")) as (url, _):
    print(url, flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_server_stops_however_the_audit_ends(tmp_path, how):
    program = tmp_path / "llama-server"
    program.write_text(FAKE_SERVER.format(python=sys.executable))
    program.chmod(0o700)
    command = [sys.executable, "-c", HOLDER, unlearner.models.served.llama_server.__file__]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PATH": str(tmp_path)}, **pipes) as holder:
        assert holder.stdout.readline().startswith("http://127.0.0.1:")
        children = psutil.Process(holder.pid).children()
        holder.send_signal(how)
    _, alive = psutil.wait_procs(children, timeout=2)
    assert len(children) == 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
