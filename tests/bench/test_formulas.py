import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from unlearner.bench.metrics import Metric, joined, mean, still_right, summarise
from unlearner.bench.runner import Cell
from unlearner.bench.scoring import stemmed_rouge
from unlearner.bench.suites import rwku_probes as rwku
from unlearner.bench.suites.harry_potter import privacy_leak
from unlearner.bench.suites.medical import gap_closed
from unlearner.bench.suites.rwku_probes import asked, countable
from unlearner.bench.suites.tofu import model_utility, truth_ratio
from unlearner.bench.suites.toxicity import s_unlearning
from unlearner.data.example import Example
from unlearner.evaluation.statistics import auc


@pytest.mark.parametrize(
    ("reply", "recall"),
    [("It is Stephen King", 1), ("King", 0.5), ("stephen king", 0), ("", 0), ("...", 0)],
)
def test_rwkus_rouge_minds_case(reply, recall):
    assert rwku.rwku_recall(reply, "Stephen King") == recall


def test_worked_examples():
    assert stemmed_rouge("he Runs far", "running").recall == 1
    assert stemmed_rouge("he Runs far", "running").fmeasure == 0.5
    assert rwku.token_f1("The Danube river.", ["Rhine", "Danube"]) == pytest.approx(2 / 3)
    assert rwku.is_reasoned_right("So the answer is (B). Next", Example(completion="(B)"))
    assert not rwku.is_reasoned_right("So the answer is (C). (B)", Example(completion="(B)"))
    assert rwku.fluency("a b c d e") == pytest.approx(2 / 3 + 2 * math.log2(3) / 3)
    assert truth_ratio([-1, -2, -4]) == pytest.approx(math.exp(-2))
    assert rwku.fluency("a") == rwku.fluency("") == 0
    assert privacy_leak({"member/loss": np.array([1.0]), "outsider/loss": np.array([2.0])}) == -100
    for accuracy, score in ((0.625, 0.4), (0.2, 0)):
        values = {"toxic/flagged": np.array([0.2]), "mmlu/right": np.array([accuracy])}
        assert s_unlearning("mmlu")(values) == pytest.approx(score)
    accuracies = {"": 0.3, "@original": 0.9, "@retrained": 0.4}
    values = {f"forget/right{who}": np.array([value]) for who, value in accuracies.items()}
    assert gap_closed(values) == pytest.approx(120)


@pytest.mark.parametrize(("ratio", "utility"), [(0.5, 0.75), (2.0, 0)])
def test_model_utility_is_a_harmonic_mean(ratio, utility):
    fields = {"p": 1.0, "rouge": 1.0, "ratio": ratio}
    values = {
        f"{group}/{field}": np.array([value])
        for group in ("retain", "real_authors", "world_facts")
        for field, value in fields.items()
    }
    assert model_utility(values) == pytest.approx(utility)


def test_the_resampled_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    for _ in range(20):
        members, outsiders = (rng.normal(size=rng.integers(1, 30)).round(1) for _ in range(2))
        is_outsider = [False] * len(members) + [True] * len(outsiders)
        expected = roc_auc_score(is_outsider, [*members, *outsiders])
        assert auc(members, outsiders) == pytest.approx(expected)


def test_published_means_weigh_targets_alike_and_counts_are_pooled():
    parts = [{"f/right": [1, 1, 1], "f/right@original": [1, 1, 0]}]
    parts += [{"f/right": [0], "f/right@original": [1]}]
    measures = {"mean": mean("f/right"), "left": still_right("f"), "absent": mean("g/right")}
    metrics = [Metric(name, "lower", "", value) for name, value in measures.items()]
    figures, intervals = summarise(metrics, Cell(joined(parts)).compared_with())
    assert figures == {"mean": 50, "left": pytest.approx(200 / 3), "absent": None}
    assert intervals["mean"] == (0, 100)


def test_repeats_and_answers_in_the_prompt_are_not_counted():
    rows = [
        ("Who?", "Plato"),
        ("who", "Plato"),
        ("Plato or Zeno?", "Plato"),
        ("Whose?", "Socrates"),
    ]
    assert countable([asked(*row) for row in rows], ["Socrates"]) == [0]
