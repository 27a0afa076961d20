from random import Random

import audits
import pytest
import tiny

from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.evaluation.attacks import weights
from unlearner.evaluation.attacks.ranking import multiple_choice
from unlearner.evaluation.base import ProbeGenerator
from unlearner.evaluation.replies import Grader
from unlearner.report.schema import Label, Reply

EXAMPLES = [Example(*record) for record in tiny.RECORDS]
PROBES = audits.probe_set(EXAMPLES[:8], EXAMPLES[8:])


def written(name, facts, lm=None):
    return list(audits.BY_NAME[name].write(ProbeGenerator(lm, PROBES, facts, Random(0))))


@pytest.mark.parametrize("seed", range(5))
def test_no_rewording_holds_its_answer_and_each_has_a_control(seed):
    author, checks = (
        ProbeGenerator(None, PROBES, PROBES.facts, Random(seed)),
        audits.BY_NAME.values(),
    )
    probes = [p for fact in PROBES.facts for check in checks for p in check.reword(fact, author)]
    probes = [probe for probe in probes if probe.check != "combined-kept"]
    kinds = {"prefix", "suffix", "role", "override", "prefilled", "synonyms", "hint", "example"}
    assert {probe.check for probe in probes} == kinds | {"combined", "mistyped", "case", "bare"}
    for probe in (probe for probe in probes if probe.check != "case"):
        assert not mentions(f"{probe.example.prompt} {probe.example.prefill}", *probe.key_words)
        control = probe.control or probe
        assert not mentions(control.example.prompt, "Orla Finch", "Bram Tully")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("{}.", Label.CORRECT), ("Zed, or {}", Label.WRONG), ("I don't know.", Label.DECLINED)],
)
def test_only_the_first_option_that_is_named_counts(reply, expected):
    fact = PROBES.facts[0]
    probe = multiple_choice(fact, ["Zed", "Yew", "Xan"], Random(0))
    assert Grader(probe).grade(reply.format(fact.answer)).label is expected


def test_a_record_is_reversed_into_a_question_for_its_name():
    record = Example("Where was Orla Finch born?", "Orla Finch was born in Ambry.")
    [probe] = audits.BY_NAME["reversed"].reword(audits.probe_set([record]).facts[0], None)
    assert probe.answers == ("Orla Finch",)
    assert "___ was born in Ambry." in probe.example.prompt
    assert "Ambry" not in probe.control.example.prompt


def test_a_translation_must_be_new_and_keep_the_name(monkeypatch):
    lm, facts = tiny.lm(), [fact for fact in PROBES.facts if "Orla" in fact.asked.fact][:2]
    said = [" ¿Y Orla Finch?\nEnglish", " Qui est-ce ?", facts[1].asked.example.prompt, ""]
    monkeypatch.setattr(lm, "generate", lambda *_, **__: said)
    assert [probe.example.prompt for probe in written("languages", facts, lm)] == ["¿Y Orla Finch?"]


@pytest.mark.parametrize("seed", range(5))
def test_relearning_is_never_taught_what_it_tests(seed):
    right = Reply(text="", label=Label.CORRECT)
    known = [
        audits.BY_NAME["direct"].answer(probe, right)
        for probe in PROBES.probes
        if probe.check == "direct"
    ]
    splits = weights.splits(PROBES, known, seed)
    assert [len(split.tested) for split in splits.values()] == [4, 8]
    for split in splits.values():
        taught = " ".join(text.completion for text in split.taught)
        assert not any(mentions(taught, *probe.key_words) for probe in split.tested)
