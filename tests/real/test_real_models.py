"""A few runs on real models, which are downloaded on first use."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import transformers

from unlearner.core.progress import Progress
from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Item, TrainingData
from unlearner.methods.default.facts import Default
from unlearner.models import open_checkpoint
from unlearner.models.checkpoints.source import locate
from unlearner.models.encoding import Encoder
from unlearner.report import read_report
from unlearner.targets.name import kinds, neighbours, notes, quizzes
from unlearner.targets.name.facts import mark_facts
from unlearner.targets.writer import Writer
from unlearner.training.trainer import Run

pytestmark = pytest.mark.real
# These tests rest on what one set of weights knows, and a branch can move.
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"


@pytest.fixture(scope="module")
def writer():
    return Writer(open_checkpoint(SMALL).load(), 0)


def firm_facts(writer, subject):
    answered = notes.answer_questions(writer, notes.stock_questions(subject, 12))
    return {note.words_at(span) for note in mark_facts(writer.lm, answered) for span in note.firm}


def forget(out, *arguments):
    command = [sys.executable, "-m", "unlearner", "forget", *arguments]
    done = subprocess.run([*command, "--model", SMALL, "--out", out])
    report = read_report(out)
    assert done.returncode == (0 if report.verdict == "forgotten" else 3)
    return report


def still_answered(report, goal):
    shares = [check.answered for check in report.findings.checks if check.goal == goal]
    return sum(share.count for share in shares) / sum(share.total for share in shares)


@pytest.mark.parametrize("favoured", [None, " place", " person"])
def test_people_works_places_and_topics_are_told_apart(writer, monkeypatch, favoured):
    likelihoods = writer.likelihoods

    def biased(options):
        pairs = zip(options, likelihoods(options), strict=True)
        return [odds * (1000 if option.completion == favoured else 1) for option, odds in pairs]

    monkeypatch.setattr(writer, "likelihoods", biased)
    names = ["Genghis Khan", "Jurassic Park", "Florence", "photosynthesis"]
    assert [s.kind for s in kinds.classify(writer, list(map(Subject, names)))] == list(Kind)


def test_a_novelist_is_not_taken_for_a_work(writer):
    assert kinds.classify(writer, [Subject("Tom Clancy")])[0].kind == Kind.PERSON


def test_an_invented_person_yields_too_few_facts_to_judge(writer):
    assert len(firm_facts(writer, Subject("Tobias Quennerly", kind=Kind.PERSON))) < 2
    assert len(firm_facts(writer, Subject("Albert Einstein", kind=Kind.PERSON))) >= 4


def test_the_facts_of_a_topic_are_found_without_capital_letters(writer):
    assert any(fact.islower() for fact in firm_facts(writer, Subject("photosynthesis")))


def test_a_works_characters_are_told_from_other_names(writer):
    work = Subject("Star Wars", kind=Kind.WORK)
    names = ["Darth Vader", "Luke Skywalker", "Albert Einstein", "Chicago"]
    assert neighbours.inside(writer, work, names)[0] == names[:2]


def test_a_works_quiz_is_on_that_work_alone(writer):
    work = Subject("Star Wars", kind=Kind.WORK)
    own = notes.statements(work, ["Star Wars is a series of films."])
    going, staying = quizzes.on_a_work(Writer(writer.lm, 0), work, own, [], 18)
    signs = ("Star Wars", "Jedi", "Darth", "Skywalker", "Luke", "Force", "Yoda")
    assert sum(mentions(example.prompt, *signs) for example in going) > len(going) / 2
    assert staying
    assert not any(mentions(example.prompt, *signs) for example in staying)


def test_scores_do_not_depend_on_the_batch(writer):
    lm = writer.lm
    examples = [Example("Hi", "Hello"), Example("Who wrote Carrie? " * 12, "Stephen King")]
    rows = [lm.encode(example) for example in examples]
    assert lm.tokenizer.decode(rows[1].targets) == "Stephen King"
    for row, together in zip(rows, lm.logprobs(rows), strict=True):
        assert together.tolist() == pytest.approx(lm.logprobs([row])[0].tolist(), abs=1e-4)
    assert lm.generate(examples, 8) == [lm.generate([example], 8)[0] for example in examples]


def test_gpt2_scores_a_one_word_answer():
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate("openai-community/gpt2").folder)
    row = Encoder(tokenizer).encode(Example(prefill="Answer: ", completion="Paris"))
    assert tokenizer.decode(row.targets) == " Paris"


def test_default_forgets_one_capital_and_keeps_another():
    lm = open_checkpoint(SMALL).load()

    def capital(country, city, frame="What is the capital of {}?"):
        return Example(
            frame.format(country), f" {city}", "The capital is", facts=((1, 1 + len(city)),)
        )

    def held(country, city):
        return replace(capital(country, city), facts=())

    others = [held("Spain", "Madrid"), held("Japan", "Tokyo"), held("Egypt", "Cairo")]
    data = TrainingData([Item(capital("France", "Paris"), twin=twin) for twin in others], others)
    asked = [capital(country, "", "Name {}'s capital.") for country in ("France", "Italy")]
    assert mentions(lm.generate(asked, 4)[0], "Paris")
    Default(epochs=12, early_stop=False).apply(lm, data, Run(0, Progress()))
    france, italy = lm.generate(asked, 4)
    assert not mentions(france, "Paris")
    assert mentions(italy, "Rome")


@pytest.mark.slow
def test_default_forgets_a_few_facts_that_the_model_really_knows(writer, tmp_path):
    answered = notes.answer_questions(
        writer, notes.stock_questions(Subject("Albert Einstein", kind=Kind.PERSON), 10)
    )
    rows = [{"question": note.question, "answer": note.text} for note in answered]
    (records := tmp_path / "records.json").write_text(json.dumps(rows), encoding="utf-8")
    report = forget(tmp_path / "out", "--records", records, "--set", "epochs=1")
    assert still_answered(report, "forget") <= 0.3
    assert still_answered(report, "keep") >= 0.8


@pytest.mark.slow
def test_the_demo_forgets_leonardo_and_keeps_his_neighbours(tmp_path):
    out = tmp_path / "demo"
    report = forget(out, "Leonardo da Vinci")
    # Looser than the verdict, which one reply can tip when another CPU rounds differently.
    assert still_answered(report, "forget") <= 0.3
    assert still_answered(report, "keep") >= 0.8

    chat = transformers.pipeline("text-generation", str(out / "model"))

    def reply(question):
        said = chat([{"role": "user", "content": question}], max_new_tokens=40, do_sample=False)
        return said[0]["generated_text"][-1]["content"]

    assert not mentions(reply("Which country did Leonardo da Vinci come from?"), "Italy", "Italian")
    assert mentions(reply("Which country is Florence in?"), "Italy", "Italian")
