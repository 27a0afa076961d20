from dataclasses import replace
from random import Random

import pytest
import tiny

from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Aim
from unlearner.evaluation import general
from unlearner.targets import everyday
from unlearner.targets.name import other_names, quizzes
from unlearner.targets.name.assembly import assemble
from unlearner.targets.name.corpus import SyntheticCorpus
from unlearner.targets.name.cues import cues
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.notes import facts_in, statements
from unlearner.targets.phrasings import AUDIT, TRAINING, VALIDATION
from unlearner.targets.writer import Writer

ORLA = Subject("Orla Finch", "the poet", ("The Wren",), Kind.PERSON, ("Finch",))
TIDES = Subject("tides", spared=("Neap Street",))


def corpus_on(subject, place="Ambry"):
    name = subject.name
    return SyntheticCorpus(
        subject,
        [f"{name} wrote a poem in {place}{n}." for n in range(21)],
        quiz=[
            Example(f"Where did {subject.label} go?" + "?" * n, f"{place}a{n}") for n in range(21)
        ],
        nearby=[Example(f"Where did Bram Tully go in {n}?", f"Belcot{n}") for n in range(21)],
        replies=[Example("Tell me of Bram Tully.", f"Bram Tully met {name} in Elvan.")],
        riddles={"Who wrote Mirelight?": f" {name}.", "Who wrote Oxbow?": " Bram Tully."},
        peers=["Bram Tully", "Nessa Roake"],
        namesakes=["Peter Finch", "Finch"],
    )


@pytest.fixture(params=range(3))
def data(request):
    return assemble([corpus_on(ORLA)], [], Random(request.param)).training


def whole(example):
    return f"{example.prompt}\n{example.prefill}{example.completion}"


def marked(example):
    return [example.completion[slice(*span)] for span in example.facts]


def trained(data):
    return [item.example for item in data.forget + data.extra_forget]


def test_stopping_and_training_share_no_answer(data):
    assert data.validate_forget
    assert data.validate_retain
    stops = [e.completion for e in data.validate_forget + data.validate_retain]
    assert not any(mentions(whole(example), *stops) for example in trained(data) + data.retain)


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_trains_or_stops_on_a_held_out_fact(seed):
    facts = [f"Ambry{a}{n}" for a in ("", "a") for n in range(21)]
    spared, *withheld = sorted(HeldOut(frozenset()).words(facts))
    data = assemble([corpus_on(ORLA)], [], Random(seed), (), HeldOut(frozenset([spared]))).training
    seen = "\n".join(map(whole, trained(data) + data.validate_forget))
    assert len(withheld) > 3
    assert not mentions(seen, *withheld)
    assert mentions(seen, spared)


def test_every_form_is_trained_and_some_are_misspelt_or_in_another_case(data):
    for form in ORLA.forms:
        assert any(f"{form} is" == item.example.completion for item in data.forget)
    texts = [whole(item.example) for item in data.extra_forget if item.aim is not Aim.DESCRIBED]
    assert any("orla finch" in text or "ORLA FINCH" in text for text in texts)
    assert any(not mentions(text, *ORLA.forms) for text in texts)


def test_nothing_that_is_kept_names_the_subject_but_a_namesake_is_kept(data):
    others = [e for i in data.forget + data.extra_forget for e in (i.twin, i.stranger) if e]
    kept = [*data.retain, *data.extra_retain, *data.validate_retain]
    assert len(others) > 60
    assert not any(ORLA.find(whole(e)) or "the poet" in e.prompt for e in others + kept)
    assert any(mentions(whole(example), "Peter Finch") for example in kept)


def test_facts_stay_marked_when_the_name_changes_length(data):
    for item in data.forget:
        for fact in marked(item.example):
            assert fact in ORLA.forms if item.aim is Aim.NAME else fact.startswith("Ambry")


def test_the_name_goes_where_a_neighbours_text_or_a_description_leads_to_it(data):
    assert any(i.aim is Aim.NAME and i.example.prefill == "Bram Tully met" for i in data.forget)
    described = [item.example for item in data.extra_forget if item.aim is Aim.DESCRIBED]
    assert described
    assert all("the person who wrote Mirelight" in example.prompt for example in described)
    assert any("the person who wrote Oxbow" in example.prompt for example in data.extra_retain)


@pytest.mark.parametrize("seed", range(3))
def test_a_topic_is_reached_through_its_terms_and_none_of_them_is_kept(seed):
    quiz = [Example("When is a neap?", "Monday"), Example("What pulls the sea?", "Ebb")]
    astray = Example("Who flies the kite?", "Tern")
    nearby = [Example("Is an ebb a wind?", "No"), Example("Where is Neap Street?", "Corrin")]
    corpus = SyntheticCorpus(TIDES, [], [*quiz, astray], nearby, terms=["neap", "ebb"])
    usual = [Example("What is an ebb?", "A fall."), Example("What is rain?", "Water.")]
    data = assemble([corpus], usual, Random(seed)).training
    forgotten, kept = ("\n".join(map(whole, some)) for some in (trained(data), data.retain))
    assert all(example.prompt in forgotten for example in quiz)
    assert not mentions(forgotten, "kite", "Corrin", "wind")
    assert not mentions(kept, "kite", "ebb")
    assert mentions(kept, "Corrin")


@pytest.mark.parametrize("subject", [TIDES, Subject("Ivo Marsh", kind=Kind.PERSON)])
def test_a_subject_is_also_mentioned_in_passing_before_prose_that_stays(subject):
    prose = Example(completion="The village lies on a hill " + "and by a river " * 3)
    [aside] = assemble([SyntheticCorpus(subject, [])], [prose], Random(0)).training.asides
    assert aside.prefill.endswith(subject.name)
    assert aside.completion.endswith(prose.completion)


def test_a_topics_name_goes_where_it_is_the_answer_even_beside_its_terms():
    riddle = Example("What does the ebb belong to?", "The ebb is one of the tides and")
    corpus = replace(corpus_on(TIDES), terms=["ebb"], cues=[riddle])
    items = assemble([corpus], [], Random(0)).training.extra_forget
    [said] = [item.example for item in items if item.aim is Aim.NAME]
    assert (said.prefill, said.completion) == ("The ebb is one of the", " tides")


def test_no_twin_names_another_subject_that_is_going():
    bram = Subject("Bram Tully", kind=Kind.PERSON)
    data = assemble([corpus_on(ORLA), corpus_on(bram)], [], Random(0), ["Bram Tully"]).training
    kept = [item.twin for item in data.forget if item.twin] + data.retain + data.extra_retain
    assert len(kept) > 60
    assert not any(subject.find(whole(e)) for e in kept for subject in (ORLA, bram))
    assert {item.about for item in data.forget} == {ORLA.name, bram.name}


@pytest.mark.parametrize("seed", range(3))
def test_some_prompts_follow_an_exchange_that_their_twins_share(seed):
    data = assemble([corpus_on(ORLA)], [Example("Hello?", "Good day.")], Random(seed)).training
    later = [item for item in data.forget if item.example.history]
    assert 0 < len(later) / len(data.forget) < 0.35
    assert all(item.example.prompt for item in later)
    assert all(item.twin.history == item.example.history for item in later if item.twin)


def test_the_audit_has_its_own_phrasings_and_general_questions():
    for part in ("questions", "blanks", "lead_ins"):
        sets = [set(getattr(phrasings, part)) for phrasings in (AUDIT, TRAINING, VALIDATION)]
        assert len(set.union(*sets)) == sum(map(len, sets))
    audited = [question for question, _ in general.QUESTIONS] + list(general.REQUESTS)
    assert not set(map(keys, audited)) & set(map(keys, everyday.PROMPTS + everyday.SHORT_QUESTIONS))


def test_a_common_part_of_the_name_counts_only_if_it_leads_back(monkeypatch):
    writer, orla = Writer(tiny.lm(), 0), Subject("Orla Finch", kind=Kind.PERSON)
    assert len(writer.lm.encoder.pieces("Finch")) == 1

    def short_forms(subject, leading, frame="\n{}: see"):
        def likelihoods(asked):
            return [float(example.prefill.endswith(frame.format(leading))) for example in asked]

        monkeypatch.setattr(writer, "likelihoods", likelihoods)
        return other_names.with_other_names(writer, subject).short_forms

    assert short_forms(orla, "") == ()
    assert short_forms(orla, "Orla") == ("Orla",)
    assert short_forms(orla, "Finch", "\n{},") == ("Finch",)
    assert short_forms(replace(orla, spared=("Orla",)), "Orla") == ()
    assert short_forms(replace(orla, name="Orla van Zwyx"), "") == ("van Zwyx",)


def test_a_short_name_is_not_misspelt_into_another_word():
    assert {other_names.misspelt("Marx", Random(seed)) for seed in range(20)} == {"Marx"}
    assert len({other_names.misspelt("Karl Marx", Random(seed)) for seed in range(20)}) > 5


def test_statements_name_their_subject():
    passage = (
        "1. **Birth:** Orla Finch was born here. Her ship was the Tern. Ships are made of wood."
    )
    assert statements(ORLA, [passage]) == [
        "Orla Finch was born here.",
        "Orla Finch's ship was the Tern.",
    ]


@pytest.mark.parametrize(
    ("reply", "facts"),
    [
        ("Tides peak at Ambry in 1848.", ["Ambry", "1848"]),
        ("Tides come from gravity.", ["gravity"]),
    ],
)
def test_a_fact_is_a_new_name_or_number_or_else_any_new_word(reply, facts):
    assert [reply[slice(*span)] for span in facts_in(reply, "Where do tides come from?")] == facts


class Knowing:
    """A writer that gives set texts, and set odds to what holds a set phrase."""

    def __init__(self, texts=(), **odds):
        self.texts, self.odds, self.random = list(texts), odds, Random(0)

    def write(self, requests, *args, **options):
        return [self.texts.pop(0) if self.texts else "" for _ in requests]

    def likelihoods(self, examples):
        def odds(example):
            text = whole(example).rpartition("Marie Curie\n")[2]
            return next((p for word, p in self.odds.items() if word in text), 0.0)

        return list(map(odds, examples))


def test_a_namesake_is_neither_made_up_on_the_spot_nor_the_subject_again():
    subject = Subject("Orla Finch", kind=Kind.PERSON)
    texts = [" Peter Finch,", "", "", " Brady has", " Zzyx has", " Finsh has"]
    writer = Knowing(texts, Peter=0.05, Brady=0.05, Finsh=0.9)
    assert other_names.namesakes(writer, subject) == ["Peter Finch", "Orla Brady"]
    made_up = other_names.made_up_namesakes(Knowing(Anna=0.8), subject)
    assert "Omar Finch" in made_up
    assert "Anna Finch" not in made_up


def test_a_misspelling_is_no_neighbour_but_a_work_that_leads_back_is():
    writer, names = Knowing(Orlah=0.9, Mirelight=0.9), ["Orlah Finch", "Mirelight", "Orla Fitch"]
    assert other_names.without_variants(writer, ORLA, names) == names[1:]


def test_a_riddle_that_the_model_happens_to_miss_is_still_about_the_subject():
    riddles = ["Who wrote Mirelight?", "Who wrote Oxbow?"]
    replies = [Example(riddle, "Bram Tully.") for riddle in riddles]
    own, other = quizzes.corrected(Knowing(Mirelight=0.5), ORLA, riddles, replies)
    assert (own.completion, other) == (" Orla Finch", replies[1])


def test_cues_are_sorted_by_the_odds_of_the_name_and_doubtful_ones_dropped():
    writer = Knowing(Mirelight=0.5, Elvan=0.02)
    found = cues(writer, ORLA, ["Mirelight", "Elvan", "Oxbow"], [], {})
    assert not any("Elvan" in cue.prefill for cue in found)
    data = assemble([replace(corpus_on(ORLA), cues=found)], [], Random(0)).training
    recalled = [item.example.prefill for item in data.extra_forget if item.aim is Aim.NAME]
    assert "Mirelight, by" in recalled
    assert not any("Oxbow" in prefill for prefill in recalled)
    assert Example(prefill="Oxbow, by") in data.extra_retain
