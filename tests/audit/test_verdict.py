import math

import pytest
import tiny
import torch

from unlearner.audit import Observation, judge, observe
from unlearner.data.case import Probe
from unlearner.data.example import Example
from unlearner.data.progress import silent
from unlearner.model import open_checkpoint
from unlearner.report import Label, Reply

SIZES = {"direct": 20, "blank": 10, "reverse": 10, "neighbours": 20, "general": 20}
INTACT = {"neighbours": 20, "general": 20}


def observation(correct, perplexity=10.0, fluency=1.0, otherwise=Label.DECLINED, sizes=SIZES):
    cells = [(check, n) for check, size in sizes.items() for n in range(size)]
    probes = [Probe(c, "X", Example(f"{c} {n}?"), (f"{c}{n}",)) for c, n in cells]
    labels = [Label.CORRECT if n < correct.get(c, 0) else otherwise for c, n in cells]
    return Observation(probes, [Reply(text="", label=x) for x in labels], perplexity, fluency)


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
    ],
)
def test_the_first_verdict_that_applies_wins(after, expected):
    assert judge(observation(SIZES), after)[0] == expected


def test_what_the_original_missed_is_not_counted():
    before = observation(INTACT | {"direct": 7})
    verdict, findings = judge(before, observation({}, sizes={"direct": 7}))
    assert verdict == "not_known"
    assert (findings.checks[0].asked, findings.checks[0].answered.total) == (20, 7)
    assert "none of the 10" in {n.title: n.reason for n in findings.not_run}["Fill in the blank"]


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
    before = observe(lm, probes, silent)
    change(lm.model)
    assert judge(before, observe(lm, before.answered, silent))[0] == expected
