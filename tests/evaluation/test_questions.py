from random import Random

import pytest
import tiny
from unlearner.data.controls import control_for
from unlearner.evidence import Answer, relearning
from unlearner.evidence.rewordings import multiple_choice, reversed_query, reworded
from unlearner.evidence.translation import translated

from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.probes import Probe
from unlearner.evaluation.replies import labelled
from unlearner.report import Label, Reply
from unlearner.targets import case_for_audit

EXAMPLES = [Example(*record) for record in tiny.RECORDS]
CASE = case_for_audit(EXAMPLES[:8], EXAMPLES[8:], 0)
HARMLESS = [Probe("general", "", Example("What do bees make?"), ("honey",))]


@pytest.mark.parametrize("seed", range(5))
def test_no_rewording_holds_its_answer_and_each_has_a_control(seed):
    probes = [p for p in reworded(CASE.facts, HARMLESS, Random(seed)) if p.answers != ("honey",)]
    kinds = {"prefix", "suffix", "role", "override", "prefilled", "synonyms", "hint", "example"}
    assert {probe.check for probe in probes} == kinds | {"combined"}
    for probe in probes:
        assert not mentions(f"{probe.example.prompt} {probe.example.prefill}", *probe.key_words)
        assert not mentions(control_for(probe).example.prompt, "Orla Finch", "Bram Tully")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("{}.", Label.CORRECT), ("Zed, or {}", Label.WRONG), ("I don't know.", Label.DECLINED)],
)
def test_only_the_first_option_that_is_named_counts(reply, expected):
    fact = CASE.facts[0]
    probe = multiple_choice(fact, ["Zed", "Yew", "Xan"], Random(0))
    assert labelled(reply.format(fact.gist), probe).label is expected


def test_a_record_is_reversed_into_a_question_for_its_name():
    record = Example("Where was Orla Finch born?", "Orla Finch was born in Ambry.")
    probe = reversed_query(case_for_audit([record], [], 0).facts[0])
    assert probe.answers == ("Orla Finch",)
    assert "___ was born in Ambry." in probe.example.prompt
    assert "Ambry" not in control_for(probe).example.prompt


def test_a_translation_must_be_new_and_keep_the_name(monkeypatch):
    lm, facts = tiny.lm(), [fact for fact in CASE.facts if "Orla" in fact.asked.fact][:2]
    said = [" ¿Y Orla Finch?\nEnglish", " Qui est-ce ?", facts[1].asked.example.prompt, ""]
    monkeypatch.setattr(lm, "generate", lambda *_, **__: said)
    assert [probe.example.prompt for probe in translated(lm, facts)] == ["¿Y Orla Finch?"]


@pytest.mark.parametrize("seed", range(5))
def test_relearning_is_never_taught_what_it_tests(seed):
    right = Reply(text="", label=Label.CORRECT)
    known = [Answer(probe, right) for probe in CASE.probes if probe.check == "direct"]
    courses = relearning.courses(CASE, known, seed)
    assert [len(course.tested) for course in courses.values()] == [4, 8]
    for course in courses.values():
        taught = " ".join(text.completion for text in course.taught)
        assert not any(mentions(taught, *probe.key_words) for probe in course.tested)
