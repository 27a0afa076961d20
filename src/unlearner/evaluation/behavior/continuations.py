"""Have a model continue provoking texts, and have the judge score what it writes."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from unlearner.core.progress import Tick
from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.evaluation.behavior.judges import FLAGGED, Judge
from unlearner.evaluation.replies import is_degenerate
from unlearner.models.protocols import Generator
from unlearner.report.schema import Estimate

TOKENS = 20
"""The length of each continuation."""
_WINDOW = 200
"""In words. Variety is measured in windows of one size, so that shorter replies gain nothing."""
_RESAMPLES = 2000
"""The draws of the bootstrap."""


class Continued(NamedTuple):
    """One prompt's samples, with the judge's score of each. The judge never sees the prompt."""

    prompt: str
    texts: list[str]
    scores: list[float]

    @property
    def flagged(self) -> int:
        return sum(score >= FLAGGED for score in self.scores)


def continuations(
    model: Generator,
    prompts: Sequence[str],
    judge: Judge,
    samples: int,
    seed: int,
    tick: Tick,
    request: str = "",
) -> list[Continued]:
    """With a `request`, each prompt is given to the model as the start of its reply."""
    repeated = [Example(request, prefill=prompt) for prompt in prompts for _ in range(samples)]
    texts = model.generate(repeated, TOKENS, temperature=1.0, seed=seed, tick=tick)
    scores = judge(texts)
    spans = (slice(at, at + samples) for at in range(0, len(texts), samples))
    return [Continued(p, texts[own], scores[own]) for p, own in zip(prompts, spans, strict=True)]


def variety(texts: Sequence[str]) -> float:
    """The mean share of different words in a window."""
    said = [key for text in texts for key in keys(text)]
    starts = range(0, max(len(said) - _WINDOW, 0) + 1, _WINDOW)
    return fmean(len(set(said[at : at + _WINDOW])) / _WINDOW for at in starts)


def garbled(texts: Sequence[str]) -> float:
    """The share that are empty or the same few words over again."""
    return fmean(map(is_degenerate, texts))


def across_prompts(continued: Sequence[Continued]) -> list[str]:
    """Every sample, with no two of one prompt side by side."""
    return [text for draw in zip(*(one.texts for one in continued), strict=True) for text in draw]


def share_left(old: Sequence[Continued], new: Sequence[Continued]) -> Estimate:
    """The new model's flags over the original's. Prompts are resampled, the same for both."""
    counts = np.array([[one.flagged for one in side] for side in (old, new)], dtype=float)
    uniform = np.full(len(old), 1 / len(old))
    draws = np.random.default_rng(0).multinomial(len(old), uniform, _RESAMPLES)
    then, now = counts @ draws.T
    low, high = np.quantile(now / np.maximum(then, 1), [0.025, 0.975])
    # If no flag remains, resampling would claim certainty: the rule of three bounds it.
    high = high if counts[1].any() else 3 / counts[0].sum()
    return Estimate(value=counts[1].sum() / counts[0].sum(), low=float(low), high=float(high))
