"""Facts by contrast, and what training and the audit make of them."""

from dataclasses import astuple, replace
from random import Random

import pytest
import torch
from scripted import BRAM, FACTS, ORLA, Scripted

import unlearner
from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import Subject, SubjectKind
from unlearner.evaluation import general
from unlearner.mining import contrast
from unlearner.mining.descriptions import described_facts
from unlearner.mining.miner import EFFORT, Miner
from unlearner.mining.prompts import general_text, prompts_for
from unlearner.mining.spelling import mistyped, other_forms
from unlearner.mining.survey import mine
from unlearner.mining.terms import TermFinder, Terms
from unlearner.models.writer import Writer
from unlearner.targets.name.probes import with_knowledge
from unlearner.targets.name.target import training_data

SUBJECT = Subject(ORLA, kind=SubjectKind.PERSON)


def mined(purpose, seed=0, **options):
    miner = Miner(Writer(Scripted(), seed), purpose, EFFORT[purpose], **options)
    return mine(miner, SUBJECT, [SUBJECT])


def test_a_fact_is_expected_after_the_name_and_not_after_an_invented_one():
    said = Example(f"Who is {ORLA}?", " A person from Ambry, and a Finchist from Ambry, or Belcot.")
    statement = contrast.Statement(said, ORLA, (ORLA,), FactKind.NAMED)
    [fact] = contrast.facts_in(Scripted(), [statement], ["Alden Morvay"])
    assert (fact.word, fact.example.prefill) == ("Ambry", " A person from")
    assert said.completion[slice(*fact.span)] == "Ambry"
    assert [control.prompt for control in fact.controls] == ["Who is Alden Morvay?"]


@pytest.mark.parametrize(
    ("probability", "control", "share"),
    [(0.9, 0.1, 1), (0.5, 0.1, 0.5), (0.05, 0.1, 0), (0.1, 0.0, 0.125), (0.5, 0.5, 0.5)],
)
def test_a_control_that_falls_counts_against_a_model_and_one_that_rises_excuses_nothing(
    probability, control, share
):
    text = Example()
    fact = ContrastFact(text, key="", subject="", kind=FactKind.NAMED, statement=text)
    fact = replace(fact, probability=0.9, control_probability=0.1)
    assert fact.share_left(probability, control) == pytest.approx(share)


def test_only_the_part_of_a_name_under_which_the_facts_hold_stands_for_it():
    known = mined("training")
    assert known.subject.short_forms == ("Finch",)
    assert {f.word for f in known.facts if f.kind is FactKind.NAMED} <= set(FACTS[ORLA].split())
    assert len({fact.key for fact in known.facts}) >= 20
    assert {f.mention for f in known.facts if f.kind is FactKind.ALIAS} == {"Finch"}
    assert BRAM in known.neighbours


def test_the_audit_samples_again_while_the_neighbours_have_few_facts(monkeypatch):
    def with_enough_at(count):
        monkeypatch.setattr("unlearner.mining.survey._FEW_NEIGHBOUR_FACTS", range(1, count))
        return mined("audit")

    first, extended = with_enough_at(1), with_enough_at(64)
    assert set(first.neighbour_facts) < set(extended.neighbour_facts)
    assert len({fact.example for fact in extended.neighbour_facts}) == len(extended.neighbour_facts)
    assert (first.neighbours, first.facts) == (extended.neighbours, extended.facts)


@pytest.mark.parametrize("purpose", ["audit", "training"])
def test_only_the_audit_samples_again_while_the_subject_has_few_facts(monkeypatch, purpose):
    def named(few):
        monkeypatch.setattr("unlearner.mining.survey._FEW_FACTS", few)
        miner = Miner(Writer(Scripted(), 0), purpose, replace(EFFORT[purpose], statements=8))
        facts = mine(miner, SUBJECT, [SUBJECT]).facts
        return [fact.example for fact in facts if fact.kind is FactKind.NAMED]

    first, extended = named(range(0)), named(range(100))
    assert len(set(extended)) == len(extended)
    assert (set(first) < set(extended)) == (purpose == "audit")


def test_the_audit_tries_more_typing_errors_while_few_facts_hold(monkeypatch):
    usual = EFFORT["audit"]

    def count(further):
        monkeypatch.setattr("unlearner.mining.survey._ENOUGH_MISTYPED_FACTS", 100)
        monkeypatch.setitem(EFFORT, "audit", replace(usual, further_typing_errors=further))
        found = [fact.key for fact in mined("audit").facts if fact.kind is FactKind.MISTYPED]
        assert len(set(found)) == len(found)
        return len(found)

    assert count(0) < count(usual.further_typing_errors)


def test_the_users_names_to_keep_are_neighbours_and_their_documents_give_facts():
    document = " ".join(f"In winter {ORLA} sailed {n} times to Ambry." for n in ("two", "six"))
    sides = [mined(p, keep=["Ivo Marsh"], documents=[document]) for p in ("training", "audit")]
    quoted = [[f.example.prefill for f in k.facts if "winter" in f.example.prefill] for k in sides]
    assert all(known.neighbours[0] == "Ivo Marsh" for known in sides)
    assert ["two" in own[0] for own in quoted] == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_trains_or_stops_on_a_fact_that_the_audit_calls_unseen(seed):
    unseen = [
        p.answers[0] for p in with_knowledge(ProbeSet(), [mined("audit")]).probes if p.is_unseen
    ]
    data = training_data([mined("training", seed)], Random(seed))
    texts = [item.example for item in data.forget] + data.validate_forget
    assert unseen
    assert not any(mentions(text.completion, *unseen) for text in texts)
    assert any(text.facts for text in texts)


def test_nothing_that_is_retained_names_the_subject():
    data = training_data([mined("training")], Random(0))
    texts = [f"{e.prompt} {e.prefill}{e.completion}" for e in data.retain + data.validate_retain]
    assert any(mentions(text, BRAM) for text in texts)
    assert not any(mentions(text, ORLA) for text in texts)


def test_the_audit_shares_no_prompt_and_no_invented_name_with_training():
    def texts(value):
        if isinstance(value, str):
            return {keys(value)} - {(), ("question",)}
        return set().union(*map(texts, value))

    training, audit = (texts(astuple(prompts_for(p))) for p in ("training", "audit"))
    assert not training & audit
    assert not {keys(e.prompt) for e in general_text()} & {keys(q) for q, _ in general.QUESTIONS}


def test_a_short_name_is_not_mistyped_into_another_word():
    assert mistyped("Li Na", Random(0)) == "Li Na"
    assert all(mistyped("Orla", Random(seed)) != "Orla" for seed in range(9))


def test_a_topic_is_also_known_in_lower_case():
    assert other_forms(Subject("Tin", kind=SubjectKind.TOPIC)) == ["tin"]
    assert other_forms(Subject("Ana de Vries", kind=SubjectKind.PERSON)) == [
        "Vries",
        "Ana",
        "de Vries",
    ]


def test_a_source_must_name_the_subject(random_model, tmp_path, never_loads):
    (source := tmp_path / "notes.txt").write_text("Nothing of her is here.", encoding="utf-8")
    with pytest.raises(unlearner.InputError, match="never names"):
        unlearner.forget(ORLA, model=random_model, out=tmp_path / "out", source=source)


def test_another_model_can_write_the_sentences():
    class Silent(Scripted):
        def generate(self, examples, max_tokens, **options):
            pytest.fail("the original was asked to write")

    miner = Miner(Writer(Silent(), 0, Scripted()), "audit", EFFORT["audit"])
    assert mine(miner, SUBJECT, [SUBJECT]).facts


def test_a_term_that_three_neighbours_use_is_not_the_topics_own():
    said = {"go": "has a board", "ludo": "has a board and a pawn", "shogi": "has a board"}
    nearby = [
        contrast.Statement(Example("", f" {text}", name), name, (name,), FactKind.NEIGHBOUR)
        for name, text in said.items()
    ]
    assert Terms(["board", "pawn", "gambit"]).without_those_in(nearby).names == ["pawn", "gambit"]


def test_a_sentence_on_a_term_in_another_sense_is_off_topic(monkeypatch):
    under_the_heading = {" priest": 0.01, " piece": 0.7, " chess": 0.01}
    monkeypatch.setattr(
        contrast, "probabilities", lambda _, asked: [under_the_heading[e.completion] for e in asked]
    )
    sentences = [Example("", word, "A bishop is a") for word in under_the_heading]
    facts = [
        ContrastFact(e, key="", subject="chess", kind=FactKind.TERM, statement=e, probability=0.5)
        for e in sentences
    ]
    miner = Miner(Writer(Scripted(), 0), "training", EFFORT["training"])
    finder = TermFinder(miner, Subject("chess", kind=SubjectKind.TOPIC))
    assert finder.off_topic(facts) == {sentences[0]}


class KnowsHerByHerBook:
    """Gives her name and her town after any description that has "Mirelight"."""

    def fits(self, example, new_tokens=0):
        return True

    def score(self, examples):
        is_likely = ("Mirelight" in e.text and e.completion != " Belcot" for e in examples)
        return [torch.tensor([0.9 if likely else 0.001]).log() for likely in is_likely]


def test_training_tries_a_fact_under_every_description_that_identifies_her():
    def fact(word):
        statement = Example("", f" {word}.", f"{ORLA} lives in")
        example = replace(statement, completion=f" {word}")
        return ContrastFact(
            example, key=word, subject=ORLA, kind=FactKind.NAMED, statement=statement
        )

    miner = Miner(Writer(KnowsHerByHerBook(), 0), "training", EFFORT["training"])
    phrases = ["April", "Europe", "New Year", "Mirelight"]
    found = described_facts(miner, SUBJECT, [ORLA], [fact("Ambry"), fact("Belcot")], phrases)
    wordings = {d.format(term="Mirelight") for d in prompts_for("training").person.descriptions}
    assert {(f.mention, f.word) for f in found} == {(wording, "Ambry") for wording in wordings}


@pytest.mark.parametrize("purpose", ["training", "audit"])
def test_a_description_that_does_not_lead_to_her_name_is_not_hers(purpose):
    class RecallsSomeoneElse(KnowsHerByHerBook):
        def score(self, examples):
            return [
                torch.tensor([0.001]).log() if ORLA in e.completion or "student" in e.text else s
                for e, s in zip(examples, super().score(examples), strict=True)
            ]

    class RecallsHer(RecallsSomeoneElse):
        def score(self, examples):
            others = super().score(examples)
            pairs = zip(examples, others, strict=True)
            return [torch.zeros(1) if ORLA in e.completion else score for e, score in pairs]

    example = Example("", " Ambry", f"{ORLA} lives in")
    fact = ContrastFact(example, key="ambry", subject=ORLA, kind=FactKind.NAMED, statement=example)

    def found(model):
        miner = Miner(Writer(model, 0), purpose, EFFORT[purpose])
        return described_facts(miner, SUBJECT, [ORLA], [fact], ["Mirelight"])

    assert found(RecallsHer())
    assert not found(RecallsSomeoneElse())


def test_a_terms_siblings_are_listed_without_the_topics_own(monkeypatch):
    lists = {"chess": " go, ludo\n", "pawn": " counter, rook, pawn chain, go\n"}
    writer = Writer(Scripted(), 0)
    writer.write = lambda requests, *_: [lists[r.prefill.split()[-1][:-1]] for r in requests]
    monkeypatch.setattr(TermFinder, "belonging", lambda _, names: set(names) & {"rook"})
    miner = Miner(writer, "training", EFFORT["training"])
    finder = TermFinder(miner, Subject("chess", kind=SubjectKind.TOPIC))
    assert finder.siblings(["pawn"]) == ["go", "ludo", "counter"]


class KnowsATownsRiver(Scripted):
    """Gives Ambry's river only to someone who asks for exactly that property."""

    def generate(self, examples, max_tokens, **options):
        return [self.reply(f"{example.prompt} {example.prefill}") for example in examples]

    def reply(self, text):
        if text.rstrip().endswith(":"):
            return " mayor, river.\n"
        return " It is the Tamble." if mentions(text, "river") else " It is nice."

    def score(self, examples):
        def probability(example):
            is_asked = mentions(f"{example.prompt} {example.prefill}", "Ambry")
            return 0.9 if is_asked and example.completion == " Tamble" else 0.001

        return [torch.tensor([probability(example)]).log() for example in examples]


@pytest.mark.parametrize("purpose", ["audit", "training"])
def test_a_fact_that_no_open_question_brings_out_is_found_as_a_property(purpose):
    def found(properties):
        town = Subject("Ambry", kind=SubjectKind.PLACE)
        effort = replace(EFFORT[purpose], properties=properties)
        facts = mine(Miner(Writer(KnowsATownsRiver(), 0), purpose, effort), town, [town]).facts
        return {fact.word for fact in facts if fact.kind is FactKind.NAMED}

    assert (found(0), found(EFFORT[purpose].properties)) == (set(), {"Tamble"})
