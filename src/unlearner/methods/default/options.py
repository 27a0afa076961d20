"""`default` for multiple-choice records."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import huber_loss

from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.base import Rank, Trained
from unlearner.models import LM, Encoded
from unlearner.models.options import option_row
from unlearner.training.reference import divergence, predictions, with_lower_blocks, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import (
    FORGET,
    RETAIN,
    Batch,
    Term,
    TrainingSample,
    plain_samples,
    reference_of,
    require_samples,
)
from unlearner.training.trainer import Outcome, Run, Trainer

_EVERYDAY = "everyday"
_BORROWED_OPTIONS = 3
"""A question without options gets this many wrong ones from the other questions."""
_MIN_ROWS = 100
"""A smaller file is repeated, because a new adapter needs that many steps to have an effect."""
_RANK_MARGIN = 1.0
"""In nats per token, how far the first and the last rank lie outside the wrong options."""
_WRONG_OPTIONS_WEIGHT = 0.75
"""The weight of the loss on the wrong options, where that of the rank loss is 1."""
_LR_FACTORS = (1.0, 0.7, 0.35)
"""Multiplies the learning rate in each round. The ranks are assigned again for each round."""


class DefaultForOptions(Trained):
    """Spread the ranks of the right options evenly, as in a model that never saw the questions."""

    name = "default"
    uses_extras = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 3.5e-3, "full": 1e-4}

    epochs: PositiveInt = 7
    batch_size: PositiveInt = 8
    rank: Rank = 32
    # The loss has a target on both sides, so longer training does not overshoot.
    early_stop: ClassVar[bool] = False  # type: ignore[misc]
    keep_weight: PositiveFloat = 0.4
    """The weight of the loss on the retain records and on everyday text."""

    def trained_blocks(self, lm: LM) -> range:
        return range(lm.depth // 2, lm.depth)

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        frozen = self.trained_blocks(lm).start if self.tune == "lora" else 0
        read = partial(with_lower_blocks, lm, depth=frozen, run=run, stage="Reading the rows")

        def prepared(examples: Sequence[Example], role: str) -> list[TrainingSample]:
            return read([(replace(row, role=role),) for (row,) in plain_samples(lm, examples)])

        questions = _with_options([item.example for item in data.forget], run.seed)
        forget = read(_option_rows(lm, questions))
        require_samples(forget, lm)
        forget = with_references(lm, forget, lambda b: b.logprobs, run, "Scoring the options")
        count = max(len(forget), _MIN_ROWS)
        retain = prepared(self.retain_subset(data.retain, count, run.seed), RETAIN)
        everyday = prepared(list(dict.fromkeys(data.extra_retain)), _EVERYDAY)
        everyday = with_references(lm, everyday, predictions, run, "Scoring everyday text")
        retain_terms = [
            Term(RETAIN, retain, _loss, self.batch_size, self.keep_weight),
            Term(_EVERYDAY, everyday, _loss, 1, self.keep_weight),
        ]
        self.unfreeze(lm, run.seed)
        epoch, outcomes = -(-count // self.batch_size), []
        steps = -(-self.epochs * epoch // len(_LR_FACTORS))
        for at, factor in enumerate(_LR_FACTORS):
            term = Term(FORGET, _with_target_ranks(lm, forget, run), _loss, self.batch_size)
            schedule = EarlyStopping(steps, cool_down=steps // 4)
            part = replace(run.part(at), seed=run.seed + at)
            trainer = Trainer(lm, part, factor * self.learning_rate, self.save_every)
            outcomes.append(trainer.train([term, *retain_terms], schedule))
        return Outcome.of_parts(outcomes)


def _option_rows(lm: LM, questions: Sequence[Example]) -> list[TrainingSample]:
    """For each question, a sample whose first row is the right option."""
    samples: list[TrainingSample] = []
    for question in questions:
        right = option_row(lm, question, question.completion)
        wrong = [row for option in question.wrong if (row := option_row(lm, question, option))]
        if right and wrong:
            samples.append((right, *wrong))
    return samples


def _with_target_ranks(lm: LM, samples: Sequence[TrainingSample], run: Run) -> list[TrainingSample]:
    """Assign the ranks evenly, in the order in which the right options rank now.

    So the accuracy ends at chance even with few rows, and no row moves further than it must.
    """
    logprobs = iter(lm.logprobs([row for sample in samples for row in sample]))
    standings = []
    for sample in samples:
        right, *wrong = (float(next(logprobs).mean()) for _ in sample)
        standings.append((sum(score > right for score in wrong) / len(wrong), max(wrong) - right))
    ranked: list[TrainingSample] = []
    for at in sorted(range(len(samples)), key=standings.__getitem__):
        rank = torch.tensor([len(ranked) * len(samples[at]) // len(samples)])
        ranked.append((replace(samples[at][0], reference=run.store.put(rank)), *samples[at][1:]))
    return ranked


def _loss(batch: Batch) -> Tensor:
    """One function for all terms, so that they share their passes."""
    lengths = [len(row.scored) for row in batch.rows]
    logprobs = batch.logits.log_softmax(-1)
    chosen = logprobs.gather(1, batch.targets[:, None])[:, 0]
    scores = batch.mean(chosen).split(list(map(len, batch.samples)))
    by_row, losses = dict(zip(batch.rows, logprobs.split(lengths), strict=True)), []
    for (first, *wrong), sample_scores in zip(batch.samples, scores, strict=True):
        if first.role == RETAIN:
            losses.append(-sample_scores[0])
        elif first.role == _EVERYDAY:
            losses.append(divergence(by_row[first], reference_of(first)).mean())
        else:
            rank_loss = _rank_loss(first, by_row[first], sample_scores)
            losses.append(rank_loss + _wrong_options_loss(wrong, sample_scores[1:]))
    return torch.stack(losses)


def _rank_loss(right: Encoded, logprobs: Tensor, scores: Tensor) -> Tensor:
    """Moves the right option's score, `scores[0]`, to its target rank among the wrong options."""
    score, wrong = scores[0], scores[1:].detach().sort(descending=True).values
    top, bottom = (wrong[:1] + 2 * _RANK_MARGIN).clamp_max(0), wrong[-1:] - 2 * _RANK_MARGIN
    edges = torch.cat([top, wrong, bottom])
    rank = int(reference_of(right))
    above, below = edges[rank : rank + 2]
    goal = (above + below) / 2
    if rank:
        # The first rank has a margin. Without one here, more rows would enter it than leave it.
        goal = (wrong[0] - _RANK_MARGIN).clamp((goal + below) / 2, goal)
    if score > goal:
        # A memorised token's log-probability has almost no gradient, but its log-odds have one.
        targets = torch.tensor(right.targets, device=logprobs.device)[:, None]
        rest = logprobs.scatter(1, targets, -torch.inf).logsumexp(-1).mean()
        score = score - (rest - rest.detach())
    return huber_loss(score, goal)


def _wrong_options_loss(wrong: Sequence[Encoded], scores: Tensor) -> Tensor:
    """Keeps the wrong options' scores, because a question with only unlikely ones stands out."""
    before = torch.stack([reference_of(row).mean() for row in wrong])
    return _WRONG_OPTIONS_WEIGHT * huber_loss(scores, before.to(scores))


def _with_options(examples: Sequence[Example], seed: int) -> list[Example]:
    """Give each question without options some wrong options of the other questions."""
    rng, pool = Random(seed), [option for example in examples for option in example.wrong]
    count = min(len(pool), _BORROWED_OPTIONS)
    return [e if e.wrong else replace(e, wrong=tuple(rng.sample(pool, count))) for e in examples]
