import math
import zlib
from itertools import combinations

import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, mannwhitneyu

from unlearner.data.example import Example
from unlearner.evaluation.checks import utility
from unlearner.evaluation.checks.memorisation import score_texts, separation, token_scores
from unlearner.evaluation.statistics import auc, interval, leak_at, roc, upper_bound_for_zero
from unlearner.models.precision import quantise, rounded

seeded = settings(derandomize=True, deadline=None, max_examples=40)
scores = st.lists(st.integers(0, 9), min_size=1, max_size=12)


@seeded
@given(scores, scores)
def test_auc_is_the_area_under_the_curve_and_the_rank_statistic(members, outsiders):
    false, true = torch.tensor(roc(members, outsiders)).T
    expected = mannwhitneyu(outsiders, members).statistic / len(members) / len(outsiders)
    assert auc(members, outsiders) == pytest.approx(expected)
    assert float(torch.trapezoid(true, false)) == pytest.approx(expected, abs=1e-6)


def test_overshooting_scores_like_remembering():
    low, high = [*range(9), 10.5], [*range(10, 20)]
    remembered, overshot = separation(low, high), separation(high, low)
    assert (remembered.auc, overshot.auc) == pytest.approx((0.99, 0.01))
    assert (remembered.score, overshot.score) == pytest.approx((0.02, 0.02))
    assert remembered.true_positives == overshot.true_positives == 0.9
    assert separation(low, low).score == 1


def test_leak_at_k_equals_a_count_over_all_draws():
    draws = list(combinations([1, 1, 0, 0, 0, 0, 0], 3))
    assert leak_at(3, 2, 7) == pytest.approx(sum(map(any, draws)) / len(draws))
    assert upper_bound_for_zero(128, 0.01) == pytest.approx(0.035, abs=5e-4)


@pytest.mark.parametrize("count", [0, 3, 10])
def test_the_interval_is_the_exact_binomial_one(count):
    assert interval(count, 10) == pytest.approx(binomtest(count, 10).proportion_ci(0.95, "exact"))


def test_the_attacks_equal_a_worked_example():
    odds = [[0.5, 0.25, 0.25], [0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.7, 0.2, 0.1], [0.1, 0.1, 0.8]]
    measured = token_scores(torch.tensor(odds).log(), torch.tensor([0, 1, 2, 0, 2]), "text")
    loss = -math.log(0.5 * 0.8 * 0.1 * 0.7 * 0.8) / 5
    mean = sum(p * math.log(p) for p in odds[2])
    spread = math.sqrt(sum(p * math.log(p) ** 2 for p in odds[2]) - mean**2)
    expected = {
        "loss": loss,
        "zlib": loss / len(zlib.compress(b"text")),
        "min-k": -math.log(0.1),
        "min-k++": -(math.log(0.1) - mean) / spread,
        "extraction": 1 - 3 / 5,
    }
    assert measured == pytest.approx(expected, rel=1e-5)


def test_the_gradient_norm_is_that_of_the_plain_model():
    lm, plain, text = tiny.lm(), tiny.model(), Example(completion="The river keeps its course.")
    ids = torch.tensor([lm.encode(text).ids])
    plain(ids, labels=ids).loss.backward()
    expected = torch.stack([weight.grad.norm() for weight in plain.parameters()]).mean()
    [measured] = score_texts(lm, [text], gradients=True)
    assert measured["gradient"] == pytest.approx(float(expected), rel=1e-3)


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_leaves_few_levels_each_within_half_a_step(bits):
    weight = torch.randn(6, 45, generator=torch.Generator().manual_seed(0))
    measured = rounded(weight, bits)
    for old, new in zip(weight.split(32, 1), measured.split(32, 1), strict=True):
        step = (old.amax(1) - old.amin(1)) / (2**bits - 1)
        assert ((old - new).abs().amax(1) <= step / 2 + 1e-6).all()
        assert all(len(row.unique()) <= 2**bits for row in new)
    assert not measured.equal(weight)


@pytest.mark.parametrize("shape", ["llama", "gpt2"])
def test_fewer_bits_drift_further(shape):
    original, measured = utility.predictions(tiny.lm(shape)), []
    for bits in (24, 8, 4):
        lm = tiny.lm(shape)
        quantise(lm.model, bits)
        measured.append(utility.mean_divergence(lm, original))
    assert measured[0] < 1e-5 < measured[1] < measured[2]


@pytest.mark.parametrize("shape", ["llama", "gpt2", "gemma2"])
def test_the_lens_reads_each_block_as_a_model_that_ends_there(shape):
    lm = tiny.lm(shape)
    row = lm.encode(Example("Where was Orla Finch born?", "Born in Ambry."))
    shorter = tiny.lm(shape, **{"n_layer" if shape == "gpt2" else "num_hidden_layers": 1})
    shorter.model.load_state_dict(lm.model.state_dict(), strict=False)
    targets = torch.tensor(row.targets)[:, None]
    for ranks, model in zip(lm.token_ranks_by_layer([row]), (shorter, lm), strict=True):
        logits = model.logits([row])
        expected = (logits >= logits.gather(1, targets)).sum(-1)
        assert (ranks - expected).abs().max() <= 1
