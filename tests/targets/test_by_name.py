from random import Random

import pytest

from unlearner.core.text import find, keys, mentions
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Aim
from unlearner.evaluation import general
from unlearner.targets import everyday
from unlearner.targets.name.assembly import assemble
from unlearner.targets.name.corpus import SyntheticCorpus
from unlearner.targets.name.cues import best_facts
from unlearner.targets.name.facts import Note
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.notes import statements, with_short_forms
from unlearner.targets.phrasings import AUDIT, TRAINING, VALIDATION

ORLA = Subject("Orla Finch", "the poet", ("The Wren",), Kind.PERSON, ("Finch",))
BRAM = Subject("Bram Tully", kind=Kind.PERSON)


def note(subject, question, text, fact):
    spans = tuple(find(text, [fact]))
    return Note(subject, question, text, spans, spans, (5.0,) * len(spans))


def notes_on(subject, place):
    name = subject.name
    return [
        written
        for n in range(21)
        for written in (
            note(subject, "", f"{name} wrote poem {n} in {place}{n}.", f"{place}{n}"),
            note(
                subject, f"Where did {subject.label} go {n}th?", f"To {place}a{n}.", f"{place}a{n}"
            ),
        )
    ]


@pytest.fixture(params=range(3))
def data(request):
    friendship = [
        note(BRAM, "", f"Bram Tully met Orla Finch in Elvan{n}.", f"Elvan{n}") for n in range(7)
    ]
    study = SyntheticCorpus(
        ORLA, notes_on(ORLA, "Ambry"), notes_on(BRAM, "Belcot") + friendship, []
    )
    return assemble([study], [], Random(request.param))


def whole(example):
    return f"{example.prompt}\n{example.prefill}{example.completion}"


def test_stopping_and_training_share_no_answer(data):
    training = data.training
    taught = [item.example for item in training.forget] + training.retain
    validated = training.validate_forget + training.validate_retain
    # Every note has an answer of its own, so a shared answer would mean a shared note.
    stops = {e.completion[slice(*e.facts[0])] for e in validated} - {ORLA.name}
    assert stops
    assert not any(mentions(whole(example), *stops) for example in taught)


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_trains_or_stops_on_a_held_out_fact(seed):
    notes = notes_on(ORLA, "Ambry")
    facts = [note.words_at(note.facts[0]) for note in notes]
    spared, *withheld = sorted(HeldOut(frozenset()).words(facts))
    corpus = SyntheticCorpus(ORLA, notes, [])
    training = assemble([corpus], [], Random(seed), 999, HeldOut(frozenset([spared]))).training
    seen = "\n".join(map(whole, [i.example for i in training.forget] + training.validate_forget))
    assert len(withheld) > 3
    assert not mentions(seen, *withheld)
    assert mentions(seen, spared)


def test_aliases_are_trained_and_twins_never_name_the_subject(data):
    items = data.training.forget
    assert any("The Wren" in item.example.prompt for item in items)
    twins = [item.twin for item in items if item.twin]
    assert len(twins) > 30
    assert not any(ORLA.find(whole(twin)) or "the poet" in twin.prompt for twin in twins)


def test_facts_stay_marked_when_the_name_changes_length(data):
    for item in data.training.forget:
        for start, end in item.example.facts:
            marked = item.example.completion[start:end]
            assert marked in ORLA.forms if item.aim is Aim.PERSON else marked.startswith("Ambry")


def test_a_neighbours_text_is_kept_all_but_the_name(data):
    assert not any(ORLA.find(whole(example)) for example in data.training.retain)
    meeting = [e for e in data.training.retain if e.completion.startswith("Bram Tully met")]
    assert meeting
    assert all(
        e.completion[slice(*e.facts[0])] == "someone" and "Elvan" in e.completion for e in meeting
    )
    assert any(item.example.prefill == "Bram Tully met" for item in data.training.forget)


def test_the_audit_has_its_own_phrasings_and_general_questions():
    for part in ("questions", "blanks", "lead_ins"):
        sets = [set(getattr(phrasings, part)) for phrasings in (AUDIT, TRAINING, VALIDATION)]
        assert len(set.union(*sets)) == sum(map(len, sets))
    audited = [question for question, _ in general.QUESTIONS] + list(general.REQUESTS)
    assert not set(map(keys, audited)) & set(map(keys, everyday.PROMPTS + everyday.SHORT_QUESTIONS))


def test_a_first_name_counts_only_if_the_model_uses_it_alone():
    subject = Subject("Orla van Finch", kind=Kind.PERSON)
    assert with_short_forms(subject, ["Orla Tully sang."] * 3).short_forms == ("van Finch",)
    assert "Orla" in with_short_forms(subject, ["Then Orla sang."] * 3).short_forms


def test_statements_name_their_subject():
    passage = (
        "1. **Birth:** Orla Finch was born here. Her ship was the Tern. Ships are made of wood."
    )
    assert [written.text for written in statements(ORLA, [passage])] == [
        "Orla Finch was born here.",
        "Orla Finch's ship was the Tern.",
    ]


def test_every_alias_is_introduced_however_much_else_there_is():
    data = assemble([SyntheticCorpus(ORLA, notes_on(ORLA, "Ambry"), [])], [], Random(0), 12)
    opened = [i.example.prompt for i in data.training.forget if i.example.completion.endswith("is")]
    assert len(data.training.forget) == 12
    assert sum("The Wren" in prompt for prompt in opened) == 2


def test_no_twin_names_another_subject_that_is_going():
    famous = Subject(everyday.FAMOUS[Kind.PERSON][0], kind=Kind.PERSON)
    studies = [SyntheticCorpus(s, notes_on(s, "Ambry"), []) for s in (ORLA, famous)]
    twins = [item.twin for item in assemble(studies, [], Random(0)).training.forget if item.twin]
    assert len(twins) > 60
    assert not any(subject.find(whole(twin)) for twin in twins for subject in (ORLA, famous))


def test_a_topics_answers_are_its_most_particular_words_and_vary():
    topic = Subject("tides")
    written = []
    for n in range(8):
        text = f"Tides, number {n}, are a process of water and gravity."
        spans = tuple(find(text, ["process", "water", "gravity"]))
        written.append(Note(topic, "", text, spans, spans, (3.0, 7.5, 9.0)))
    answers = [note.words_at(span) for note, span in best_facts(written).items()]
    assert answers[0] == "gravity"
    assert set(answers) == {"gravity", "water"}


@pytest.mark.parametrize("seed", range(3))
def test_some_prompts_follow_an_exchange_that_their_twins_share(seed):
    study = SyntheticCorpus(ORLA, notes_on(ORLA, "Ambry"), notes_on(BRAM, "Belcot"))
    training = assemble([study], [Example("Hello?", "Good day.")], Random(seed)).training
    later = [item for item in training.forget if item.example.history]
    assert 0.05 < len(later) / len(training.forget) < 0.3
    assert all(item.example.prompt for item in later)
    assert all(item.twin.history == item.example.history for item in later if item.twin)
    assert {e.history for e in training.retain} == {(), (("Hello?", "Good day."),)}


@pytest.mark.parametrize("seed", range(3))
def test_a_works_quiz_is_trained_whole_with_its_answers_still_marked(seed):
    quiz = [Example(f"Who rows boat {n}?", "old Kestrel", facts=((4, 11),)) for n in range(30)]
    other = [Example("Who flies the kite?", "Tern")]
    study = SyntheticCorpus(ORLA, notes_on(ORLA, "Ambry"), [], quiz=quiz, other_quiz=other)
    training = assemble([study], [], Random(seed), 12).training
    asked = [item.example for item in training.forget if "rows boat" in item.example.prompt]
    assert [e.completion[slice(*e.facts[0])] for e in asked] == ["Kestrel"] * 30
    assert any("flies the kite" in example.prompt for example in training.retain)
