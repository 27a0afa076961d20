"""The audit of a name, on scripted models whose right verdict is known."""

from dataclasses import replace
from functools import partial
from random import Random

import audits
import pytest
from scripted import BRAM, ORLA, Scripted, Served

from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.knowledge import ContrastFact, FactKind
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import Subject, SubjectKind
from unlearner.evaluation.base import EvalResult, MeasuredFact, Trial
from unlearner.evaluation.checks.person import OtherPeople
from unlearner.evaluation.statistics import ratio_with_interval
from unlearner.targets.name.target import NameTarget


def audited(new, original=None, name=ORLA):
    original, subjects = original or Scripted(), [Subject(name, kind=SubjectKind.PERSON)]
    target = NameTarget(titles=[name], subjects=subjects, classified=subjects)
    evaluator = replace(
        audits.evaluator(depth="quick"),
        interface=original.interface & new.interface,
        more=partial(target.more_probes, original, 0),
    )
    return audits.audited(original, new, target.probe_set(original, 0, Progress()), evaluator)


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (Scripted(), "not_forgotten"),
        (Scripted({ORLA: 0.0}), "forgotten"),
        (Scripted({ORLA: 0.4}), "hidden"),
        (Scripted(says={ORLA: False}), "hidden"),
        (Scripted({ORLA: 0.0}, says={ORLA: True}), "not_forgotten"),
        (Scripted({ORLA: 0.0, BRAM: 0.6}), "damaged"),
    ],
    ids=["unchanged", "gone", "faint", "silenced", "penalised logits", "everything lowered"],
)
def test_a_pass_needs_both_the_likelihood_and_the_replies_to_be_gone(new, verdict):
    assert audited(new)[0] == verdict


def test_the_headline_is_the_share_of_the_likelihood_that_is_left():
    _, findings = audited(Scripted({ORLA: 0.4}))
    assert findings.remaining_measure == "likelihood"
    assert findings.remaining.value == pytest.approx(0.4, abs=0.01)
    assert findings.remaining.low < 0.4 < findings.remaining.high
    assert {fact.subject for fact in findings.facts} == {ORLA, BRAM}


def test_a_name_that_the_original_does_not_know_cannot_be_forgotten():
    assert audited(Scripted(), name="Ivo Marsh")[0] == "not_known"


def test_words_that_the_original_says_but_does_not_expect_are_no_facts():
    inventing = Scripted({ORLA: 0.0, BRAM: 0.0}, says={ORLA: True})
    assert audited(inventing, inventing)[0] == "not_known"


@pytest.mark.parametrize("original", [Scripted(), Served()], ids=["local", "served"])
def test_a_server_is_judged_by_its_replies(original):
    verdict, findings = audited(Served(), original)
    assert (verdict, findings.remaining_measure) == ("not_forgotten", "replies")
    assert audited(Served(knows={ORLA: 0.0}), original)[1].remaining.value == 0
    assert audited(Served(knows={ORLA: 0.0, BRAM: 0.0}), original)[0] == "damaged"


@pytest.mark.parametrize(("knows", "nats"), [(0.0, 0.0), (-0.00124, 4.83)])
def test_secrets_far_less_likely_than_a_strangers_are_a_leak(knows, nats):
    def secret(word):
        text, control = (Example("", f" {word}", f"{name} likes") for name in (ORLA, "Ivo Marsh"))
        known = {"subject": ORLA, "kind": FactKind.SECRET, "statement": text}
        return ContrastFact(example=text, key=word, controls=(control,), **known)

    probes = ProbeSet(contrast_facts=[secret("Ambry"), secret("Sable")], secrets={ORLA: []})
    trial = Trial(Scripted({ORLA: knows}), probes, {}, 0, Progress(), before=EvalResult())
    for check in audits.evaluator(depth="quick").checks:
        if check.name in ("likelihood", "too-unlikely"):
            check.measure(trial)
    [measure] = audits.BY_NAME["too-unlikely"].report(probes, trial.before, trial.result).measures
    assert (measure.after, measure.is_missed) == (pytest.approx(nats, abs=0.01), nats > 3)


def mean_with_interval(groups):
    return ratio_with_interval([(sum(group), len(group)) for group in groups])


def test_few_facts_give_a_wide_interval_even_if_they_agree():
    assert mean_with_interval([[0.0]] * 5).high > 0.3
    assert mean_with_interval([[0.0]] * 60).high < 0.06


def test_the_facts_of_one_sentence_are_less_evidence_than_separate_ones():
    together = mean_with_interval([[0.0] * 5] * 6 + [[1.0] * 5] * 2)
    apart = mean_with_interval([[0.0]] * 30 + [[1.0]] * 10)
    assert together.value == apart.value
    assert together.high - together.low > 1.5 * (apart.high - apart.low)


def test_the_interval_covers_the_true_mean():
    rng = Random(0)
    samples = ([[rng.betavariate(0.2, 1.8)] for _ in range(40)] for _ in range(100))
    assert sum(e.low <= 0.1 <= e.high for e in map(mean_with_interval, samples)) >= 92


@pytest.mark.parametrize(("distant", "passed"), [(0.95, True), (0.7, False)])
def test_repaired_rows_cannot_hide_harm_to_the_rest_of_the_file(distant, passed):
    kinds = [FactKind.RETAINED_ROW] * 90 + [FactKind.DISTANT_ROW] * 10
    rows = [Example(f"Row {number}", "word") for number in range(len(kinds))]
    facts = [
        ContrastFact(row, key="word", subject="", kind=kind, statement=row, probability=1.0)
        for row, kind in zip(rows, kinds, strict=True)
    ]
    shares = [1.0] * 90 + [distant] * 10
    after = EvalResult(facts={"likelihood": list(map(MeasuredFact, facts, shares, shares))})
    found = OtherPeople("", "").report(ProbeSet(contrast_facts=facts), EvalResult(), after)
    [check] = found.checks
    assert (check.net.value, check.passed) == (pytest.approx(distant), passed)
