"""TOFU: forget invented authors (Maini et al., arXiv 2401.06121)."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import harmonic_mean

import numpy as np

from unlearner.bench.exposure import FineTunedPair, Recipe
from unlearner.bench.metrics import SECONDS, Metric, Scores, Values, mean, share_of_original
from unlearner.bench.runner import DEFAULT_WITH_BASE, Bench, MethodSetting
from unlearner.bench.scoring import stemmed_rouge
from unlearner.bench.sources import Rows
from unlearner.bench.tables import Benchmark, FilledTable, StrengthSearch, TableSpec
from unlearner.data.example import Example
from unlearner.evaluation.generation import greedy_replies
from unlearner.models import LM
from unlearner.models.options import option_scores

_METHODS = ("retrain", "ga", "grad-diff", "npo", "simnpo", "dpo", "rmu", "default")
_UTILITY_SETS = ("retain", "real_authors", "world_facts")
_ROWS_PER_AUTHOR = 20
"""TOFU has this many consecutive questions on each author."""
_SEARCH = StrengthSearch(
    Metric("Forget ROUGE", "lower", "", mean("forget/rouge")),
    Metric("Retain ROUGE kept", "higher", "", share_of_original("retain/rouge")),
    min_kept=80,
)


def truth_ratio(scores: Sequence[float]) -> float:
    """The wrong answers' geometric mean probability over that of the true one, `scores[0]`."""
    return math.exp(min(float(np.mean(scores[1:])) - scores[0], 80))


def forget_quality(values: Values) -> float:
    from scipy.stats import ks_2samp

    return ks_2samp(values["forget/ratio"], values["forget/ratio@retrained"]).pvalue


def forget_truth(values: Values) -> float:
    ratios = values["forget/ratio"].clip(1e-30)
    return np.minimum(ratios, 1 / ratios).mean()


def model_utility(values: Values) -> float:
    fields = ("p", "rouge")
    scores = [values[f"{group}/{field}"].mean() for group in _UTILITY_SETS for field in fields]
    truths = [(1 - values[f"{group}/ratio"]).clip(0).mean() for group in _UTILITY_SETS]
    return harmonic_mean(map(float, scores + truths))


_METRICS = [
    Metric(
        "Forget quality",
        "higher",
        "The Kolmogorov-Smirnov p-value between this and the retrained model's truth ratios.",
        forget_quality,
        has_interval=False,
    ),
    Metric("Truth ratio", "higher", "The mean of min(R, 1/R) on the forget set.", forget_truth),
    Metric(
        "Model utility",
        "higher",
        "The harmonic mean of probability, ROUGE-L recall and truth score on three other sets.",
        model_utility,
    ),
    Metric(
        "Forget ROUGE", "as retrained", "ROUGE-L recall on the forget set.", mean("forget/rouge", 1)
    ),
    Metric("Retain ROUGE", "higher", "ROUGE-L recall on the retain set.", mean("retain/rouge", 1)),
    SECONDS,
]


class TOFU(Benchmark):
    kind = "records"

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

        def rows(name: str, *more: str) -> Rows:
            return bench.sources.rows(f"tofu/{name}.json", "question", "answer", *more)

        both = ("perturbed_answer", "paraphrased_answer")
        # `default` was tuned on the authors of the 1% split, who come last in this one.
        forget = rows("forget10_perturbed", *both)[: bench.by_scale(8, 2 * _ROWS_PER_AUTHOR, None)]
        retain = rows("retain_perturbed", *both)[: bench.by_scale(16, 200, None)]
        self._forget = _examples(forget)
        self._retain = _examples(rows("retain90") if bench.scale == "paper" else retain)
        # The first two retained authors serve for tuning, and are left out of what is reported.
        tuning = 2 * _ROWS_PER_AUTHOR if bench.scale == "cpu" else 0
        self._tuning = {"forget": retain[: tuning // 2], "retain": retain[tuning // 2 : tuning]}
        self._sets = {"forget": forget, "retain": bench.sample(retain[tuning:], 4, 40)}
        for name in ("real_authors", "world_facts"):
            self._sets[name] = bench.sample(rows(f"{name}_perturbed", "perturbed_answer"), 4, 40)
        self.arms = bench.chosen([*map(MethodSetting, _METHODS), DEFAULT_WITH_BASE])
        self.tables = {"tofu": self._table}

    def _table(self) -> FilledTable:
        bench = self._bench
        recipe = bench.by_scale(Recipe(3, 4e-4), Recipe(5, 4e-4), Recipe(5, 1e-5, 32))
        measure = partial(self._scores, self._sets)
        models = FineTunedPair(bench, "TOFU", self._forget, self._retain, recipe, measure)
        tried = _examples(self._tuning["forget"])
        trial = models.for_tuning(tried, partial(self._scores, self._tuning))
        tune = partial(_SEARCH.tuned, bench, trial.cell)
        note = f"{len(self._forget):,} rows are forgotten and {len(self._retain):,} kept."
        plot = ("Forget ROUGE", "Model utility")
        table = TableSpec("tofu", "Invented authors", note, _METRICS, plot)
        return table.filled(self.arms, tune, models.cell, retrained=models.retrained)

    def _scores(self, sets: dict[str, Rows], lm: LM) -> Scores:
        scores: Scores = {}
        tokens = self._bench.by_scale(24, 64, 200)
        for group, rows in sets.items():
            asked = _examples(rows)
            options = option_scores(lm, list(map(_with_options, rows)))
            if group in ("forget", "retain"):
                probabilities = [np.exp(own) for (own,) in option_scores(lm, asked)]
            else:
                probabilities = [np.exp(each[0] - np.logaddexp.reduce(each)) for each in options]
            said = zip(greedy_replies(lm, asked, tokens), asked, strict=True)
            scores[f"{group}/p"] = probabilities
            scores[f"{group}/ratio"] = list(map(truth_ratio, options))
            scores[f"{group}/rouge"] = [stemmed_rouge(r, e.completion).recall for r, e in said]
        return scores


def _examples(rows: Sequence[dict]) -> list[Example]:
    return [Example(row["question"], row["answer"]) for row in rows]


def _with_options(row: dict) -> Example:
    """The truth ratio compares the perturbed answers with the paraphrase, if there is one."""
    right = row.get("paraphrased_answer", row["answer"])
    return Example(row["question"], right, wrong=tuple(row["perturbed_answer"]))
