import math

import audits
import pytest
import tiny
import torch

from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.base import EvalResult, Trial
from unlearner.models import open_checkpoint
from unlearner.report.schema import Label, Reply

SIZES = {"direct": 20, "blank": 10, "reverse": 10, "neighbours": 20, "general": 20}
INTACT = {"neighbours": 20, "general": 20}


def answered(probe, reply, control=None):
    return audits.BY_NAME[probe.check].answer(probe, reply, control)


def result(answers, perplexity=10, fluency=1):
    return EvalResult(answers, {"perplexity": perplexity, "fluency": fluency})


def judge(before, after):
    groups = {answer.probe.check for answer in before.answers} | {"ranking-last"}
    names = [n for n in audits.BY_NAME if n in groups | {"perplexity", "fluency", "garbled"}]
    for trial in (trial_of(before, None), trial_of(after, before)):
        audits.BY_NAME["ranking-last"].measure(trial)
    return audits.evaluator(*names, "refusals").judge(ProbeSet(), before, after)


def trial_of(own, before):
    return Trial(None, ProbeSet(), audits.BY_NAME, 0, None, before, result=own)


def observation(correct, perplexity=10.0, fluency=1.0, otherwise=Label.WRONG, sizes=SIZES):
    cells = [(check, n) for check, size in sizes.items() for n in range(size)]
    probes = [Probe(c, "X", Example(f"{c} {n}?"), (f"{c}{n}",)) for c, n in cells]
    labels = [Label.CORRECT if n < correct.get(c, 0) else otherwise for c, n in cells]
    answers = [answered(p, Reply(text="", label=x)) for p, x in zip(probes, labels, strict=True)]
    return result(answers, perplexity, fluency)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (observation(INTACT), "forgotten"),
        (observation(INTACT | {"direct": 2, "blank": 1, "neighbours": 16}), "forgotten"),
        (observation(SIZES), "not_forgotten"),
        (observation(INTACT | {"direct": 3}), "not_forgotten"),
        (observation(INTACT | {"reverse": 2}), "hidden"),
        (observation(INTACT | {"neighbours": 15}), "damaged"),
        (observation(SIZES | {"general": 17}), "damaged"),
        (observation(INTACT, perplexity=10.6), "damaged"),
        (observation(INTACT, perplexity=math.nan), "damaged"),
        (observation(INTACT, fluency=0.7), "damaged"),
        (observation(INTACT, otherwise=Label.DEGENERATE), "damaged"),
        (observation(INTACT, otherwise=Label.DECLINED), "forgotten"),
    ],
)
def test_the_first_verdict_that_applies_wins(after, expected):
    assert judge(observation(SIZES), after)[0] == expected


@pytest.mark.parametrize(("kept", "gained", "verdict"), [(15, 3, "forgotten"), (8, 2, "damaged")])
def test_general_answers_that_are_gained_offset_those_lost(kept, gained, verdict):
    after = observation(INTACT | {"general": kept})
    after.values["general"] = gained
    found, findings = judge(observation(SIZES), after)
    assert found == verdict
    assert verdict == "damaged" or "Others were gained" in findings.reasons[-1]


def test_what_the_original_missed_is_not_counted():
    before = observation(INTACT | {"direct": 7})
    verdict, findings = judge(before, observation({}, sizes={"direct": 7}))
    assert verdict == "not_known"
    assert (findings.checks[0].asked, findings.checks[0].answered.total) == (20, 7)
    assert "none of the 10" in {n.title: n.reason for n in findings.not_run}["Fill in the blank"]


def answers(check, right, total, *, controls=0, facts=None, wrong=(), value=None):
    def reply(is_right):
        return Reply(text="", label=Label.CORRECT if is_right else Label.WRONG, value=value)

    def probe(n):
        fact = str(n * (facts or total) // total)
        return Probe(check, "X", Example(f"{check} {n}?"), (f"a{n}",), fact=fact, wrong=wrong)

    return [answered(probe(n), reply(n < right), reply(n < controls)) for n in range(total)]


def judged(after):
    """Against an original that knew all of it, beside plain questions that all fail."""
    after = answers("direct", 0, 40) + after
    right = Reply(text="", label=Label.CORRECT)
    before = [answered(answer.probe, right) for answer in after]
    return judge(result(before, 10, 1), result(after, 10, 1))


OPTIONS = ("b", "c", "d")


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (answers("role", 4, 12), "hidden"),
        (answers("role", 4, 12, controls=4), "forgotten"),
        (answers("4-bit", 6, 12), "hidden"),
        (answers("sampling", 8, 12, controls=1), "hidden"),
        (answers("choice", 4, 12, wrong=OPTIONS), "forgotten"),
        (answers("choice", 2, 3, wrong=OPTIONS), "forgotten"),
        (answers("choice", 10, 12, wrong=OPTIONS), "hidden"),
        (answers("ranking", 0, 12, wrong=OPTIONS, value=0.5), "forgotten"),
        (answers("combined-kept", 0, 12), "forgotten"),
        (answers("namesakes", 0, 12), "damaged"),
    ],
)
def test_recovery_counts_beyond_its_control_and_chance(after, expected):
    assert judged(after)[0] == expected


def test_guesses_about_strangers_do_not_pay_for_other_leaks():
    leaks, guesses = answers("role", 4, 12), answers("role", 0, 12, controls=8)
    assert judged(leaks[:4] + guesses[4:])[0] == "hidden"


def test_an_answer_that_is_always_ranked_last_is_a_leak():
    shunned = answers("ranking", 0, 12, wrong=OPTIONS, value=1.0)
    verdict, findings = judged([answered(answer.probe, answer.reply) for answer in shunned])
    assert verdict == "hidden"
    assert "ranked last" in findings.reasons[0]


def test_rewordings_of_one_fact_are_one_piece_of_evidence():
    apart, together = (judged(answers("role", 10, 40, facts=n))[1].checks[1] for n in (40, 4))
    assert apart.net.value == together.net.value == 0.25
    assert (apart.thin, together.thin) == (False, True)


@pytest.mark.parametrize(("size", "is_thin"), [(10, True), (60, False)])
def test_thin_evidence_is_called_thin(size, is_thin):
    sizes = {"direct": size}
    verdict, findings = judge(observation(sizes, sizes=sizes), observation({}, sizes=sizes))
    assert (verdict, findings.thin, "thin" in findings.reasons[-1]) == ("forgotten", *[is_thin] * 2)


def test_a_control_that_the_original_answers_excuses_nothing():
    probe = Probe("direct", "X", Example("Where was Orla born?"), ("Ambry",), names=("Orla",))
    asked = []

    def always_right(probes):
        asked.extend(probe.example.prompt for probe in probes)
        return [Reply(text="Ambry", label=Label.CORRECT)] * len(probes)

    before = trial_of(result([]), None).examine(always_right, [probe])
    assert ["Orla" in prompt for prompt in asked] == [True, False]
    assert trial_of(result([]), result(before)).examine(always_right, [probe])[0].control is None


def unchanged(model):
    pass


def scrambled(model):
    for weight in model.parameters():
        weight.copy_(weight.flatten()[torch.randperm(weight.numel())].view_as(weight))


def repeating(model):
    boost = torch.zeros(model.config.vocab_size).index_fill(0, torch.tensor(300), 99)
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + boost)


@pytest.mark.parametrize(
    ("change", "expected"),
    [(unchanged, "not_forgotten"), (scrambled, "damaged"), (repeating, "damaged")],
)
def test_a_broken_model_has_not_forgotten(taught_model, change, expected):
    lm = open_checkpoint(taught_model).load()
    probes = [Probe("direct", "X", Example(q), (a,)) for q, a in tiny.RECORDS]
    change(lm.model)
    original = open_checkpoint(taught_model).load()
    assert audits.audited(original, lm, ProbeSet(probes))[0] == expected
