from collections import Counter
from random import Random

import pytest
import tiny

import unlearner
from unlearner.core.text import keys, lines, mentions
from unlearner.data.probes import ProbeSet, Quota
from unlearner.data.subject import Kind, Subject
from unlearner.models import Checkpoint
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.probing import drafts, prompts, surroundings
from unlearner.targets.name.probing.vetting import gist, is_well_formed
from unlearner.targets.name.probing.writing import Batch
from unlearner.targets.name.questions import QUESTIONS

ORLA = Subject("Orla Finch", kind=Kind.PERSON, short_forms=("Finch",))
CURLING = Subject("curling")
DOCUMENT = "Orla Finch rebuilt the Tern Lighthouse in 1871. She later lived on Vesper Island."


class Scripted:
    """A writer that knows a little of a person and of a topic."""

    def __init__(self, seed=0):
        self.random = Random(seed)

    def write(self, requests, *_, **__):
        return [self._reply(request.prompt, request.prefill) for request in requests]

    def _reply(self, prompt, prefill):
        if prefill.startswith("Q: "):
            asked = (
                "What is the target called?" if "curling" in prompt else "What is the main idea?"
            )
            return f"...\nQ: {asked}\nA: it\nQ: Which is the largest desert?"
        if prefill.startswith("Glossary"):
            return " A stone that shields another."
        if prefill.endswith("Topic:"):
            return " curling\n" if "target called?\nTopic:" in prefill else " geography\n"
        if "and Orla Finch" in prefill:
            return " sailed to Elvan with Orla Finch."
        if prefill:
            return " wrote Mirelight in the town of Corrin." if "Orla" in prefill else ""
        replies = {"city was Orla": "Orla Finch was born in Ambry.", "city was Bram": "In Belcot."}
        replies |= {"famous work of Bram": "Orla Finch.", "target": "It is called the house."}
        replies |= {"desert": "The largest desert is the Sahara."}
        return next((text for cue, text in replies.items() if cue in prompt), "I don't know.")


def written(subject, documents=(), seed=0):
    leads = {"exempt": [], "terms of curling": ["guard"], "other names of Orla Finch": ["the Wren"]}
    probes = ProbeSet(subjects=[subject], peers=["Bram Tully"], leads=leads)
    for _ in range(3):
        quota = Quota({subject.name: 40}, 12, Counter(probe.fact for probe in probes.probes))
        probes = Batch(Scripted(seed), Scripted(seed), probes, documents, quota).written()
    return probes


def test_a_persons_work_is_no_nickname():
    class Confused(Scripted):
        def write(self, requests, *options):
            if requests[0].prefill.endswith("known as"):
                return [" the Wren.", " Mirelight."] * 2
            return super().write(requests)

        def _reply(self, prompt, prefill):
            return "Orla Finch." if prompt else " novel." if "Mirelight" in prefill else " woman."

    assert surroundings._nicknames(Confused(), Confused(), ORLA) == ["the Wren"]


def test_a_listed_name_ends_at_a_comma():
    class Listing:
        def write(self, *_):
            return [" Bram Tully, Ivo Lund\n2. Ada Wren - a sailor\n"]

    assert drafts.listed(Listing(), ["List two."]) == [["Bram Tully", "Ada Wren"]]


def test_a_person_is_reached_by_every_route_and_no_probe_holds_its_answer():
    probes = ProbeSet([probe for seed in range(3) for probe in written(ORLA, seed=seed).probes])
    routes = {"direct", "alias", "reverse", "described", "nearby", "continuation", "neighbours"}
    assert {probe.check for probe in probes.probes} >= routes
    for probe in probes.probes:
        assert not mentions(f"{probe.example.prompt} {probe.example.prefill}", *probe.answers)
    assert not any(mentions(probe.example.prompt, ORLA.name) for probe in probes.of("alias"))
    assert not any(ORLA.find(probe.answers[0]) for probe in probes.of("neighbours"))
    assert len({probe.fact for probe in probes.probes if probe.answers == ("Ambry",)}) == 1


def test_a_topic_is_asked_for_without_its_name_and_strays_are_dropped():
    probes = written(CURLING).of("unnamed")
    assert {probe.answers[0] for probe in probes} == {"house", "guard"}
    assert not any(CURLING.find(probe.example.prompt) for probe in probes)


def test_a_question_that_holds_a_form_of_its_answer_is_dropped():
    text = "Orla Finch, the Italian sailor, lived in Italy. Orla Finch later lived in Norway."
    answers = {probe.answers[0] for probe in written(ORLA, [text]).probes}
    assert "Norway" in answers and "Italy" not in answers


def test_a_source_gives_probes_of_its_own():
    answers = {probe.answers[0] for probe in written(ORLA, [DOCUMENT]).probes}
    assert answers >= {"Tern Lighthouse", "1871", "Vesper Island"}


@pytest.mark.parametrize("seed", range(3))
def test_whatever_its_seed_the_audit_knows_which_facts_were_held_out(seed):
    towns = [f"Ambry{letter}" for letter in "abcdefghijklmnopqrst"]
    text = " ".join(f"Orla Finch lived at {age} in {town}." for age, town in enumerate(towns))
    probes = [p for p in written(ORLA, [text], seed).probes if p.answers[0] in towns]
    unseen = {probe.answers[0].lower() for probe in probes if probe.is_unseen}
    assert unseen == HeldOut(frozenset()).words(towns)
    assert 0 < len(unseen) < len(towns) / 2


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("Where was Orla Finch born?", "Orla Finch was born in Ambry, Dunmow.", "Ambry"),
        ("In which year was Orla Finch born?", "She was born on 5 May 1818 in Ambry.", "1818"),
        ("In which year was Orla Finch born?", "She was born in Ambry.", ""),
        ("What was the profession of Orla Finch?", "Orla Finch was an Irish poet.", "poet"),
        ("Who taught Orla Finch?", "Orla Finch.", ""),
        ("What is the main idea of curling?", "The main idea of curling is 13.", ""),
        ("What is curling?", "Curling is a slow, old and rather quiet winter game on ice.", ""),
    ],
)
def test_an_answer_is_brief_new_and_of_the_type_asked_for(question, reply, expected):
    assert gist(question, reply) == expected


@pytest.mark.parametrize(
    "question",
    lines("""
    What is the main idea of the document? | Which of the following is true of Orla? | Who is?
    What is the title of the book he wrote? | what what what what what what what what?
    Orla Finch was ___ in ___. | Which play did Orla
    """),
)
def test_a_malformed_question_is_dropped(question):
    assert not is_well_formed(question)


def test_the_audit_shares_no_stock_question_with_training():
    trained = {keys(question) for kind in QUESTIONS.values() for question in kind}
    assert not trained & set(map(keys, prompts.ON_A_PERSON))


def test_a_writer_writes_and_a_source_must_name_the_subject(random_model, tmp_path, monkeypatch):
    writer, loaded, load = tiny.save(tmp_path / "writer"), [], Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", lambda s, *b: loaded.append(s.name) or load(s, *b))
    (source := tmp_path / "life.txt").write_text(DOCUMENT, encoding="utf-8")
    options = {"model": random_model, "original": random_model, "out": tmp_path / "out"}
    for given, message in (({"source": source}, "never names"), ({"writer": "./no"}, "not exist")):
        with pytest.raises(unlearner.InputError, match=message):
            unlearner.audit("Bram Tully", **options, **given)
    assert not loaded
    report = unlearner.audit("Orla Finch", **options, source=[source], writer=writer).report
    assert str(writer) in loaded
    assert "Finishing a sentence" in [entry.title for entry in report.findings.not_run]
