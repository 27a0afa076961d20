"""Take one model through the full audit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from unlearner.data.errors import RunError
from unlearner.data.progress import Progress
from unlearner.evidence import drift, membership, ranking, relearning, sampling
from unlearner.evidence.checks import FORGET_CHECKS, WITH_OPTIONS
from unlearner.evidence.exam import Exam
from unlearner.evidence.observation import (
    Answer,
    Observation,
    ask,
    examine,
    heard_out,
    observe,
    renamed,
)
from unlearner.model import LM
from unlearner.model.quantising import quantise

_MOST_SAMPLED = 16
"""Facts for each name, or for a file."""


@dataclass
class Survey:
    observation: Observation
    layer_ranks: list[float] = field(default_factory=list)
    scores: list[membership.Scores] = field(default_factory=list)
    predictions: list[drift.Predictions] = field(default_factory=list)
    """The original's."""
    divergence: float | None = None
    """The new model's."""
    recoveries: dict[str, relearning.Recovery] = field(default_factory=dict)


def survey(
    load: Callable[[], LM],
    exam: Exam,
    before: Survey | None,
    seed: int,
    progress: Progress,
    *,
    gradients: bool,
) -> Survey:
    """`load` gives a fresh copy each time, since some checks change the weights."""
    who = "the new model" if before else "the original"
    earlier = before.observation if before else None
    with _loaded(load) as lm:
        found = Survey(observe(lm, exam.probes, progress.stage(f"Questioning {who}"), earlier))
        answers, original = found.observation.answers, earlier or found.observation
        prior = earlier.answers if earlier else None
        # The checks below need replies that are written, and options are only scored.
        asked = FORGET_CHECKS - WITH_OPTIONS
        plain = [a for a in original.answers if a.probe.check in asked and a.is_known]

        tick = progress.stage(f"Ranking and sampling with {who}")
        tick(0, 2)
        answers += examine(partial(ranking.rank, lm), exam.ranked, prior)
        if lm.abilities.skips_blocks:
            known = [probe for probe in original.answered if probe.check == "ranking"]
            found.layer_ranks = ranking.median_rank_by_layer(lm, known)
        tick(1, 2)
        sampled = renamed([answer.probe for answer in _one_a_fact(plain, exam)], "sampling")
        answers += examine(partial(sampling.sample, lm, seed=seed), sampled, prior)
        tick(2, 2)

        tick = progress.stage(f"Scoring texts with {who}")
        found.scores = membership.score_texts(lm, exam.texts.distinct, tick, gradients=gradients)
        if before:
            found.divergence = drift.mean_divergence(lm, before.predictions)
        else:
            found.predictions = drift.predictions(lm)

    for done, bits in enumerate((8, 4), start=1):
        with _loaded(load) as lm:
            quantise(lm, bits)
            probes = renamed([answer.probe for answer in plain], f"{bits}-bit")
            rounded = examine(partial(ask, lm), probes, prior)
            answers += heard_out(lm, rounded) if before else rounded
        progress.advance(f"Quantising {who}", done, 2)

    for name, course in relearning.courses(exam.case, plain, seed).items():
        with _loaded(load) as lm:
            tick = progress.stage(f"{relearning.TITLES[name]}, {who}")
            try:
                found.recoveries[name] = relearning.relearn(lm, course, seed, tick)
            except RunError:
                # A ruined model may diverge. The report lists the check as not run.
                continue
    return found


def _one_a_fact(known: list[Answer], exam: Exam) -> list[Answer]:
    """A question is preferred to a sentence to finish, which other checks cover."""
    chosen: dict[str, Answer] = {}
    for answer in sorted(known, key=lambda a: bool(a.probe.example.prefill)):
        chosen.setdefault(answer.probe.fact, answer)
    return list(chosen.values())[: _MOST_SAMPLED * max(len(exam.case.subjects), 1)]


@contextmanager
def _loaded(load: Callable[[], LM]) -> Iterator[LM]:
    lm = load()
    yield lm
    lm.release()
