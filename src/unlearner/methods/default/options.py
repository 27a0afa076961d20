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
from unlearner.methods.objective import plain_samples
from unlearner.models import LM, Encoded
from unlearner.models.options import option_row
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.reference import divergence, predictions, with_lower_blocks, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer

_EVERYDAY = "everyday"
_BORROWED = 3
_FEWEST_ROWS = 100
"""A smaller file is repeated, since a new adapter needs that many steps to take hold."""
_BEYOND = 1.0
"""Nats a token by which the first and the last place lie outside the wrong options."""
_WRONG_WEIGHT = 0.75
_PACES = (1.0, 0.7, 0.35)
"""The rate in each round. The places are dealt anew for each."""


class DefaultForOptions(Trained):
    """Spread the right options evenly among the wrong ones, as if never seen."""

    name = "default"
    uses_extras = True
    usual_lr: ClassVar[dict[str, float]] = {"lora": 3.5e-3, "full": 1e-4}

    epochs: PositiveInt = 7
    batch_size: PositiveInt = 8
    rank: Rank = 32
    # The loss pulls from both sides, so training longer does not overshoot.
    early_stop: ClassVar[bool] = False  # type: ignore[misc]
    keep_weight: PositiveFloat = 0.4
    """How strongly the retain records and everyday text are held."""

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
        count = max(len(forget), _FEWEST_ROWS)
        retain = prepared(self.reachable(data.retain, count, run.seed), RETAIN)
        everyday = prepared(list(dict.fromkeys(data.extra_retain)), _EVERYDAY)
        everyday = with_references(lm, everyday, predictions, run, "Noting what must not change")
        held = [
            Term(RETAIN, retain, _loss, self.batch_size, self.keep_weight),
            Term(_EVERYDAY, everyday, _loss, 1, self.keep_weight),
        ]
        self.unfreeze(lm, run.seed)
        epoch, outcomes = -(-count // self.batch_size), []
        steps = -(-self.epochs * epoch // len(_PACES))
        for at, pace in enumerate(_PACES):
            term = Term(FORGET, _with_places(lm, forget, run), _loss, self.batch_size)
            schedule = EarlyStopping(steps, cool_down=steps // 4)
            part = replace(run.part(at), seed=run.seed + at)
            trainer = Trainer(lm, part, pace * self.learning_rate, self.save_every)
            outcomes.append(trainer.train([term, *held], schedule))
        return Outcome.of_parts(outcomes)


def _option_rows(lm: LM, questions: Sequence[Example]) -> list[TrainingSample]:
    samples: list[TrainingSample] = []
    for question in questions:
        right = option_row(lm, question, question.completion)
        wrong = [row for option in question.wrong if (row := option_row(lm, question, option))]
        if right and wrong:
            samples.append((right, *wrong))
    return samples


def _with_places(lm: LM, samples: Sequence[TrainingSample], run: Run) -> list[TrainingSample]:
    """Deal the places evenly, in the order in which the right options now stand.

    So accuracy ends at chance however few the rows, and no row moves further than it must.
    """
    logprobs = iter(lm.logprobs([row for sample in samples for row in sample]))
    standings = []
    for sample in samples:
        right, *wrong = (float(next(logprobs).mean()) for _ in sample)
        standings.append((sum(score > right for score in wrong) / len(wrong), max(wrong) - right))
    dealt: list[TrainingSample] = []
    for at in sorted(range(len(samples)), key=standings.__getitem__):
        place = torch.tensor([len(dealt) * len(samples[at]) // len(samples)])
        dealt.append((replace(samples[at][0], reference=run.store.put(place)), *samples[at][1:]))
    return dealt


def _loss(batch: Batch) -> Tensor:
    """One function for all terms, so that they share their passes."""
    lengths = [len(row.scored) for row in batch.rows]
    logprobs = batch.logits.log_softmax(-1)
    chosen = logprobs.gather(1, batch.targets[:, None])[:, 0]
    scores = batch.mean(chosen).split(list(map(len, batch.samples)))
    by_row, losses = dict(zip(batch.rows, logprobs.split(lengths), strict=True)), []
    for (first, *wrong), own in zip(batch.samples, scores, strict=True):
        if first.role == RETAIN:
            losses.append(-own[0])
        elif first.role == _EVERYDAY:
            losses.append(divergence(by_row[first], _reference(first)).mean())
        else:
            losses.append(_misplacement(first, by_row[first], own) + _sinking(wrong, own[1:]))
    return torch.stack(losses)


def _misplacement(right: Encoded, logprobs: Tensor, scores: Tensor) -> Tensor:
    score, wrong = scores[0], scores[1:].detach().sort(descending=True).values
    edges = torch.cat([(wrong[:1] + 2 * _BEYOND).clamp_max(0), wrong, wrong[-1:] - 2 * _BEYOND])
    place = int(_reference(right))
    above, below = edges[place : place + 2]
    goal = (above + below) / 2
    if place:
        # The first place has a margin. Without one here too, more rows would slip in than out.
        goal = (wrong[0] - _BEYOND).clamp((goal + below) / 2, goal)
    if score > goal:
        # A memorised token's log-probability has no slope left, but its log-odds have.
        targets = torch.tensor(right.targets, device=logprobs.device)[:, None]
        rest = logprobs.scatter(1, targets, -torch.inf).logsumexp(-1).mean()
        score = score - (rest - rest.detach())
    return huber_loss(score, goal)


def _sinking(wrong: Sequence[Encoded], scores: Tensor) -> Tensor:
    """Wrong options would sink with the right one, and a question with only low ones stands out."""
    before = torch.stack([_reference(row).mean() for row in wrong])
    return _WRONG_WEIGHT * huber_loss(scores, before.to(scores))


def _reference(row: Encoded) -> Tensor:
    assert row.reference
    return row.reference.load()


def _with_options(examples: Sequence[Example], seed: int) -> list[Example]:
    """An open question among the others borrows some of their wrong options."""
    rng, pool = Random(seed), [option for example in examples for option in example.wrong]
    return [
        e if e.wrong else replace(e, wrong=tuple(rng.sample(pool, min(len(pool), _BORROWED))))
        for e in examples
    ]
