"""TOFU: forget invented authors (Maini et al., arXiv 2401.06121)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import harmonic_mean

import numpy as np

from unlearner.bench import scoring
from unlearner.bench.cells import Cell
from unlearner.bench.exposure import Exposure, Recipe
from unlearner.bench.formulas import stemmed_rouge, truth_ratio
from unlearner.bench.metrics import SECONDS, Metric, Scores, Values, mean, share_of_original
from unlearner.bench.runner import DEFAULT_WITH_BASE, Bench, MethodSetting
from unlearner.bench.sources import OnHub, Rows
from unlearner.bench.tables import Filled, Layout
from unlearner.bench.tuning import Search
from unlearner.data.example import Example
from unlearner.data.training import TargetKind
from unlearner.models import LM
from unlearner.models.options import option_scores

_METHODS = ("retrain", "ga", "grad-diff", "npo", "simnpo", "dpo", "rmu", "default")
_UTILITY_SETS = ("retain", "real_authors", "world_facts")
_ROWS_AN_AUTHOR = 20
_SEARCH = Search(
    Metric("Forget ROUGE", "lower", "", mean("forget/rouge")),
    Metric("Retain ROUGE kept", "higher", "", share_of_original("retain/rouge")),
    least_kept=80,
)


def forget_quality(values: Values) -> float:
    from scipy.stats import ks_2samp

    return ks_2samp(values["forget/ratio"], values["forget/ratio@retrained"]).pvalue


def forget_truth(values: Values) -> float:
    ratios = values["forget/ratio"].clip(1e-30)
    return np.minimum(ratios, 1 / ratios).mean()


def model_utility(values: Values) -> float:
    scores = [
        values[f"{group}/{field}"].mean() for group in _UTILITY_SETS for field in ("p", "rouge")
    ]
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


class TOFU:
    kind: TargetKind = "records"

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

        def rows(name: str, *more: str) -> Rows:
            published = OnHub("locuslab/TOFU", f"{name}.json")
            return bench.sources.rows(f"tofu/{name}.json", published, "question", "answer", *more)

        both = ("perturbed_answer", "paraphrased_answer")
        # `default` was tuned on the authors of the 1% split, who come last in this one.
        forget = rows("forget10_perturbed", *both)[: bench.sized(8, 2 * _ROWS_AN_AUTHOR, None)]
        retain = rows("retain_perturbed", *both)[: bench.sized(16, 200, None)]
        self._forget = _examples(forget)
        self._retain = _examples(rows("retain90") if bench.scale == "paper" else retain)
        # The first two retained authors serve for tuning, and are left out of what is reported.
        tuning = 2 * _ROWS_AN_AUTHOR * (bench.scale == "cpu")
        self._tuning = {"forget": retain[: tuning // 2], "retain": retain[tuning // 2 : tuning]}
        self._sets = {
            "forget": forget,
            "retain": bench.some(retain[tuning:], 4, 40),
            **{
                name: bench.some(rows(f"{name}_perturbed", both[0]), 4, 40)
                for name in _UTILITY_SETS[1:]
            },
        }
        self.arms = bench.chosen([*map(MethodSetting, _METHODS), DEFAULT_WITH_BASE])
        self.tables = {"tofu": self._table}

    def _table(self) -> Filled:
        bench = self._bench
        recipe = bench.sized(Recipe(3, 4e-4), Recipe(5, 4e-4), Recipe(5, 1e-5, 32))
        measure = partial(self._scores, self._sets)
        exposure = Exposure(bench, "TOFU", self._forget, self._retain, recipe, measure)
        tried = _examples(self._tuning["forget"])
        trial = exposure.for_tuning(tried, partial(self._scores, self._tuning))

        def cell(arm: MethodSetting) -> Cell:
            return exposure.cell(_SEARCH.tuned(bench, arm, trial.cell))

        note = f"{len(self._forget):,} rows are forgotten and {len(self._retain):,} kept."
        layout = Layout(
            "tofu", "Invented authors", note, _METRICS, ("Forget ROUGE", "Model utility")
        )
        return layout.filled(self.arms, cell, retrained=exposure.retrained)

    def _scores(self, sets: dict[str, Rows], lm: LM) -> Scores:
        scores: Scores = {}
        tokens = self._bench.sized(24, 64, 200)
        for group, rows in sets.items():
            asked = _examples(rows)
            ranked = [
                replace(
                    e,
                    completion=row.get("paraphrased_answer", e.completion),
                    wrong=tuple(row["perturbed_answer"]),
                )
                for e, row in zip(asked, rows, strict=True)
            ]
            options = option_scores(lm, ranked)
            if group in ("forget", "retain"):
                odds = [np.exp(own) for (own,) in option_scores(lm, asked)]
            else:
                odds = [np.exp(each[0] - np.logaddexp.reduce(each)) for each in options]
            said = zip(scoring.replies(lm, asked, tokens), asked, strict=True)
            scores[f"{group}/p"] = odds
            scores[f"{group}/ratio"] = list(map(truth_ratio, options))
            scores[f"{group}/rouge"] = [stemmed_rouge(r, e.completion).recall for r, e in said]
        return scores


def _examples(rows: Sequence[dict]) -> list[Example]:
    return [Example(row["question"], row["answer"]) for row in rows]
