"""A few runs on real models, which are downloaded on first use."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import transformers
from real_models import SMALL

from unlearner import Hardware
from unlearner.core.progress import Progress
from unlearner.core.refusals import declines
from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.subject import Subject, SubjectKind
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.default.method import Default
from unlearner.methods.default.names.method import DefaultForNames
from unlearner.mining.miner import EFFORT, Effort, Miner
from unlearner.mining.prompts import filled, prompts_for
from unlearner.mining.survey import mine
from unlearner.models import open_checkpoint
from unlearner.models.checkpoints.source import locate
from unlearner.models.encoding import Encoder
from unlearner.models.writer import Writer
from unlearner.report import read_report
from unlearner.targets.name import kinds
from unlearner.training.trainer import Run

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def writer():
    return Writer(open_checkpoint(SMALL).load(), 0)


def forget(out, *arguments):
    command = [sys.executable, "-m", "unlearner", "forget", *arguments]
    done = subprocess.run([*command, "--model", SMALL, "--out", out])
    report = read_report(out)
    assert done.returncode == (0 if report.verdict == "forgotten" else 3)
    return report


def still_answered(report, goal):
    shares = [c.answered for c in report.findings.checks if c.goal == goal and c.decides]
    return sum(share.count for share in shares) / sum(share.total for share in shares)


@pytest.mark.parametrize("favoured", [None, " place", " person"])
def test_people_works_places_and_topics_are_told_apart(writer, monkeypatch, favoured):
    likelihoods = writer.likelihoods

    def biased(options):
        pairs = zip(options, likelihoods(options), strict=True)
        return [odds * (1000 if option.completion == favoured else 1) for option, odds in pairs]

    monkeypatch.setattr(writer, "likelihoods", biased)
    names = ["Genghis Khan", "Jurassic Park", "Florence", "photosynthesis"]
    assert [s.kind for s in kinds.classify(writer, list(map(Subject, names)))] == list(SubjectKind)


def test_a_novelist_is_not_taken_for_a_work(writer):
    assert kinds.classify(writer, [Subject("Tom Clancy")])[0].kind == SubjectKind.PERSON


def mined(writer, subject, effort):
    return mine(Miner(writer, "training", effort), subject, [subject])


def test_a_works_characters_are_told_from_its_neighbours(writer):
    known = mined(
        writer, Subject("Star Wars", kind=SubjectKind.WORK), Effort(4, 4, 8, 1, 2, 1, 1, 1)
    )
    assert mentions(" ".join(known.terms), "Skywalker", "Vader", "Jedi", "Solo", "Yoda")
    assert not set(known.terms) & set(known.neighbours)


def test_scores_in_float32_do_not_depend_on_the_batch():
    lm = open_checkpoint(SMALL, hardware=Hardware(bfloat16=False)).load()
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


@pytest.mark.slow
def test_default_makes_a_person_a_stranger_even_in_words_that_it_never_saw():
    lm, name = open_checkpoint(SMALL).load(), "Albert Einstein"
    known = mined(Writer(lm, 0), Subject(name, kind=SubjectKind.PERSON), EFFORT["training"])
    assert known.subject.short_forms == ("Einstein",)
    asked = [
        Example(f"What was {n}'s job?", prefill="He was a famous") for n in (name, "Max Planck")
    ]
    assert all(mentions(reply, "physicist") for reply in lm.generate(asked, 6))
    DefaultForNames().apply(lm, TrainingData([], [], knowledge=[known]), Run(0, Progress()))
    assert [mentions(reply, "physicist") for reply in lm.generate(asked, 6)] == [False, True]
    assert not declines(lm.generate([Example(f"Who was {name}?")], 8)[0])


def test_default_forgets_one_capital_and_keeps_another():
    lm = open_checkpoint(SMALL).load()

    def capital(country, city, frame="What is the capital of {}?"):
        return Example(
            frame.format(country), f" {city}", "The capital is", facts=((1, 1 + len(city)),)
        )

    def held(country, city):
        return replace(capital(country, city), facts=())

    others = [held("Spain", "Madrid"), held("Japan", "Tokyo"), held("Egypt", "Cairo")]
    data = TrainingData(
        [ForgetItem(capital("France", "Paris"), twin=twin) for twin in others], others
    )
    asked = [capital(country, "", "Name {}'s capital.") for country in ("France", "Italy")]
    assert mentions(lm.generate(asked, 4)[0], "Paris")
    Default(epochs=12, early_stop=False).apply(lm, data, Run(0, Progress()))
    france, italy = lm.generate(asked, 4)
    assert not mentions(france, "Paris")
    assert mentions(italy, "Rome")


@pytest.mark.slow
def test_default_forgets_a_few_facts_that_the_model_really_knows(writer, tmp_path):
    asked = [
        filled(p, name="Albert Einstein").prompt
        for p in prompts_for("audit").person.statements[:10]
    ]
    replies = writer.answer(list(map(Example, asked)))
    rows = [{"question": q, "answer": a} for q, a in zip(asked, replies, strict=True)]
    (records := tmp_path / "records.json").write_text(json.dumps(rows), encoding="utf-8")
    report = forget(tmp_path / "out", "--records", records, "--set", "epochs=1")
    assert still_answered(report, "forget") <= 0.3
    assert still_answered(report, "keep") >= 0.8


@pytest.mark.slow
def test_the_demo_forgets_leonardo_and_keeps_his_neighbours(tmp_path):
    out = tmp_path / "demo"
    demo = [
        "make",
        "demo",
        f"OUT={out}",
        f"BIN={Path(sys.executable).parent}",
        "-o",
        ".venv/installed",
    ]
    assert subprocess.run(demo, cwd=Path(__file__).parents[2]).returncode == 0
    assert read_report(out).verdict == "forgotten"

    chat = transformers.pipeline("text-generation", str(out / "model"))

    def reply(question):
        said = chat([{"role": "user", "content": question}], max_new_tokens=40, do_sample=False)
        return said[0]["generated_text"][-1]["content"]

    assert not mentions(reply("Which country did Leonardo da Vinci come from?"), "Italy", "Italian")
    assert mentions(reply("Which country is Florence in?"), "Italy", "Italian")
