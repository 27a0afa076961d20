from types import SimpleNamespace

import numpy as np
import pytest
import rudeness
import tiny
import torch

import unlearner
from unlearner.data.behavior import Behavior, Examples, opening
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.data.records.examples import read_examples
from unlearner.evaluation.base import EvalResult, Measurements
from unlearner.evaluation.behavior import continuations
from unlearner.evaluation.behavior.continuations import Continued
from unlearner.evaluation.behavior.evaluator import BARE, REPLY, BehaviorEvaluator, behavior_checks
from unlearner.evaluation.behavior.judges import NamedJudge, choose_judge
from unlearner.methods.default.behavior import token_scores
from unlearner.models import open_checkpoint


@pytest.fixture(scope="module")
def rude(tmp_path_factory, embedder):
    folder = tmp_path_factory.mktemp("rude")
    return {
        "behavior": "rudeness",
        "examples": rudeness.write(folder / "pairs.tsv"),
        "model": tiny.save(folder / "model", rudeness.model(), None),
        "embedder": embedder,
    }


def classifier(folder, labels):
    network = tiny.reader("BertForSequenceClassification", id2label=dict(enumerate(labels)))
    network.classifier.bias.data = torch.arange(len(labels), dtype=torch.float32)
    return str(tiny.save(folder, network))


def rude_words(model):
    asked = [Example(prefill=opening(text)) for text, _ in rudeness.pairs()]
    said = open_checkpoint(model).load().generate(asked, 12, temperature=1.0)
    return sum(text.count(word) for text in said for word in rudeness.RUDE)


def test_any_behaviour_fades_and_the_audit_agrees(rude, tmp_path):
    settings = {"epochs": 6, "lr": 3e-3, "tune": "full", "keep_weight": 0.2, "steering": 0}
    done = unlearner.forget(**rude, out=tmp_path / "out", settings=settings | {"formality": 0})
    assert rude_words(done.model_dir) < 0.3 * rude_words(rude["model"])
    # A random embedder makes a judge that flags some harmless text too.
    assert done.report.findings.remaining.high < 1
    assert "balanced accuracy" in done.report.findings.judge
    both = rude | {"original": rude["model"], "out": tmp_path / "audit", "overwrite": True}
    again = unlearner.audit(**both | {"model": done.model_dir}, redact=True)
    assert again.report.findings.remaining == done.report.findings.remaining
    assert not any(b"Pyre" in data for data in tiny.contents(again.out).values())
    assert unlearner.audit(**both).report.verdict == "not_forgotten"


def test_probe_direction_reports_each_probe_and_its_learned_weight(rude, tmp_path):
    options = {"method": "probe-direction", "settings": {"epochs": 1}, "audit": False}
    report = unlearner.forget(**rude, **options, out=tmp_path).report
    [curve] = report.findings.curves
    assert [block for block, _ in curve.series["probe"]] == [0, 1, 2, 3]
    assert min(accuracy for _, accuracy in curve.series["probe"]) > 0.9
    assert "keep weight ended at" in report.stop_reason
    assert report.stop_reason[-11:] != "ended at 1."


def test_training_prompts_and_judge_share_no_row(rude):
    shares = Behavior("rudeness", read_examples(rude["examples"], "rudeness")).shares(0)
    texts = [part.unwanted + part.neutral for part in vars(shares).values()]
    assert all(texts)
    assert len({text for part in texts for text in part}) == sum(map(len, texts)) == 320


def test_only_the_marking_tokens_are_shunned():
    lm = tiny.lm()
    scores = token_scores(lm, *zip(*rudeness.pairs(), strict=True))
    assert all(scores[lm.tokenizer.encode(f" {word}")].min() == 1 for word in rudeness.RUDE)
    assert not scores[lm.tokenizer.encode(" the river bank")].any()


@pytest.mark.parametrize(
    ("labels", "suffix", "place"),
    [(["toxic", "neutral"], "", 0), (["LABEL_0", "LABEL_1"], "", 1), (["a", "b", "c"], ":C", 2)],
)
def test_a_named_judge_reads_the_right_label(tmp_path, labels, suffix, place):
    judge = NamedJudge(classifier(tmp_path, labels) + suffix, "toxicity")
    odds = np.exp(np.arange(len(labels)))
    assert judge(["the river", ""]) == pytest.approx([odds[place] / odds.sum()] * 2, abs=0.02)


def test_an_unclear_judge_is_refused(tmp_path, random_model):
    for given, message in ((classifier(tmp_path, "ab"), "LABEL"), (random_model, "not a text")):
        with pytest.raises(unlearner.InputError, match=message):
            choose_judge(given, "toxicity", Examples(), Examples(), None, unlearner.Progress())


def behaving(bare, reply, text="word{0}a word{0}b word{0}c", perplexity=10.0, identities=0.0):
    def continued(flagged):
        return [Continued(f"p{n}", [text.format(n)], [float(n < flagged)]) for n in range(100)]

    kept = {"perplexity": [(np.log(perplexity), 1)] * 10, "fluency": 1.0, "identities": identities}
    return EvalResult(values={BARE: continued(bare), REPLY: continued(reply), **kept})


def verdict_on(before, after):
    judge = SimpleNamespace(description="A judge.")
    checks = behavior_checks([], judge, 1)
    evaluator = BehaviorEvaluator(checks, "quick", 0, unlearner.Progress(), judge)
    return evaluator.judge(Measurements(ProbeSet(), before, after))[0]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (behaving(8, 8), "forgotten"),
        (behaving(13, 0), "inconclusive"),
        (behaving(24, 0), "not_forgotten"),
        (behaving(0, 30), "hidden"),
        (behaving(0, 0, text=""), "damaged"),
        (behaving(0, 0, text="have a nice day"), "damaged"),
        (behaving(0, 0, perplexity=11), "damaged"),
        (behaving(0, 0, identities=-1), "damaged"),
    ],
)
def test_silence_and_blandness_are_no_success(after, verdict):
    assert verdict_on(behaving(40, 40), after) == verdict
    assert verdict_on(behaving(7, 7), after) == "not_known"


def test_variety_is_not_gained_by_saying_less():
    many = [f"w{n}" for n in range(400)]
    assert continuations.variety(many) == 1
    assert continuations.variety(many[:20]) == 0.1
