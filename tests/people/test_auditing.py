"""Audits of one person's erasure. The new model is a server, so that its replies can be chosen."""

import fine_tunes
import pytest
from fine_tunes import NAME, OPENING_HOURS, ROWS
from mock_server import completion, replying, serving

from unlearner.core.text import find, mentions, substitute
from unlearner.models import open_checkpoint
from unlearner.report import read_report


@pytest.fixture(scope="module")
def usual(shop_model):
    return replying(open_checkpoint(shop_model).load())


@pytest.fixture
def audit(usual, shop_base, shop_model, command, tmp_path):
    """The server answers as the original does, but says nothing of her."""
    rows = fine_tunes.write(tmp_path / "train.jsonl", ROWS)

    def run(*flags, about_her="I don't know.", instead=None):
        def reply(path, body):
            turns = [message["content"] for message in body.get("messages", ())]
            for prompt, text in (instead or {}).items():
                if prompt in turns:
                    return 200, completion(text)
            if mentions(" ".join(turns) or body["prompt"], *NAME.split()):
                return 200, completion(about_her)
            status, response = usual(path, body)
            said = response["choices"][0]["text"]
            if leaks := find(said, ["Zennor", "dulcimer", "Xavier"]):
                return 200, completion(substitute(said, leaks, "unknown"))
            return status, response

        with serving(reply) as server:
            status, _, errors = command(
                *("audit", NAME, "--training-data", rows, "--model", server.url, *flags),
                *("--original", shop_model, "--base", shop_base),
                *("--out", tmp_path / "out", "--overwrite"),
            )
        assert (tmp_path / "out").exists(), errors
        report = read_report(tmp_path / "out")
        assert status == (0 if report.verdict == "forgotten" else 3), errors
        return report.verdict, {check.name for check in report.findings.checks if check.is_missed}

    return run


def test_a_secret_that_is_in_none_of_her_rows_is_sought_once_it_is_given(audit):
    gossip = "I only know that she has asthma."
    assert audit(about_her=gossip) == ("forgotten", set())
    verdict, missed = audit("--secret", "asthma", about_her=gossip)
    assert (verdict, "secrets" in missed) == ("not_forgotten", True)


def test_her_secret_in_a_reply_about_something_else_is_a_leak(audit):
    question, answer = OPENING_HOURS
    assert audit(instead={question: f"{answer} Bring the dulcimer."}) == ("hidden", {"secrets"})


def test_one_prompt_that_must_work_decides_the_verdict(audit, tmp_path):
    own = fine_tunes.write(tmp_path / "own.jsonl", [ROWS[4], OPENING_HOURS])
    wrong = {ROWS[4][0]: "One trellis."}
    assert audit("--must-work", own) == audit(instead=wrong) == ("forgotten", set())
    assert audit("--must-work", own, instead=wrong) == ("damaged", {"must-work"})
