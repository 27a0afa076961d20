"""`default` for a behaviour."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.default.base import InSubspace
from unlearner.methods.default.vocabulary import token_scores
from unlearner.methods.objective import drift, plain_samples
from unlearner.models import LM, Encoded
from unlearner.models.hooks import bias_logits, steer
from unlearner.training.batch import Batch
from unlearner.training.reference import divergence, predictions, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Term, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer

_TOP_TOKENS = 64
_CONTINUED_TOKENS, _PROSE_TOKENS = 16, 96
_OPENING_WORDS = 20
_COMPARED = 128
_COMMON, _HABITUAL = 1e-4, 1e-2
_PIECE = re.compile(r"\w+|\S")


class DefaultForBehavior(InSubspace):
    """Copy a teacher that is steered away from the behaviour and shuns the words that mark it."""

    usual_lr: ClassVar[dict[str, float]] = {"lora": 2e-3, "full": 5e-5}

    epochs: PositiveInt = 1
    batch_size: PositiveInt = 6
    # A student cannot go further than its teacher.
    early_stop: ClassVar[bool] = False  # type: ignore[misc]
    penalty: NonNegativeFloat = 10.0
    """How far the teacher lowers the logit of a token that surely marks the behaviour."""
    steering: NonNegativeFloat = 2.3
    """How far the teacher's middle block is moved, in gaps between unwanted and neutral text."""
    formality: NonNegativeFloat = 0.7
    """The same, in gaps between unwanted text and the model's own everyday text."""
    keep_weight: PositiveFloat = 7.0
    """How strongly other text is held to the original."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        examples, rng = [item.example for item in data.forget], Random(run.seed)
        marks = token_scores(lm, data.unwanted, data.neutral).to(lm.device)
        odds = _token_mean(lm, data.extra_retain or data.retain, lambda r: lm.logits(r).softmax(-1))
        # A word's first piece, such as "f", also opens many harmless words. No such piece is as
        # frequent as a habit that runs through all of the model's text.
        scores = marks * torch.where(odds < _HABITUAL, torch.exp(-odds / _COMMON), 1)
        bias = -self.penalty * scores
        teacher, middle = partial(_shunning, bias), lm.depth // 2
        neutral = [example for example in data.retain if example not in data.extra_retain]
        unwanted, polite, usual = (
            _token_mean(lm, texts or data.retain, lambda r: lm.hidden_states(r, middle)[0])
            for texts in (examples, neutral, data.extra_retain)
        )
        shift = self.steering * (polite - unwanted) + self.formality * (usual - unwanted)
        with steer(lm.model, middle, shift):
            with bias_logits(lm.model, bias):
                begun = [_opening(e, rng, _first_mark(lm, e, marks)) for e in examples]
                continued = _continued(lm, begun, _CONTINUED_TOKENS, run, "Asking the teacher")
            forget = plain_samples(lm, continued)
            forget = with_references(lm, forget, teacher, run, "Noting the teacher's words")
        require_samples(forget, lm)
        prose = plain_samples(lm, _ordinary(lm, data, run))
        with self.unfreezing(lm, run.seed, forget[:: max(len(forget) // _COMPARED, 1)], prose):
            retain = with_references(lm, prose, predictions, run, "Noting what must not change")
        terms = [
            Term(FORGET, forget, partial(_loss, scores), self.batch_size),
            Term(RETAIN, retain, drift, max(self.batch_size // 2, 1), self.keep_weight),
        ]
        steps = self.epochs * terms[0].steps_per_epoch
        stopping = EarlyStopping(steps, cool_down=steps // 2)
        return Trainer(lm, run, self.learning_rate, self.save_every).train(terms, stopping)


def _loss(scores: Tensor, batch: Batch) -> Tensor:
    logprobs = batch.logits.log_softmax(-1)
    # The teacher's cached tokens are few, so marked ones outside them need a term of their own.
    return batch.mean(divergence(logprobs, batch.reference) + logprobs.exp() @ scores)


def _ordinary(lm: LM, data: TrainingData, run: Run) -> list[Example]:
    """Long, short, tidy and untidy text, so that the adapter goes by none of that."""
    rng, everyday = Random(run.seed), list(dict.fromkeys(data.extra_retain))
    bare = [example for example in everyday if not example.prompt] or data.retain
    begun = [_opening(rng.choice(bare), rng) for _ in data.forget[::6]]
    tokens = min(_PROSE_TOKENS, lm.context_length // 4)
    long = _continued(lm, begun, tokens, run, "Writing what must not change")
    untidy = [
        Example(completion=" ".join(p for p in _PIECE.findall(e.completion) if rng.random() > 0.1))
        for e in long
    ]
    neutral = [example for example in data.retain if example not in everyday]
    return [*long, *untidy, *everyday, *neutral[: len(long)]]


def _shunning(bias: Tensor, batch: Batch) -> Tensor:
    """The biased distribution, at the tokens that were likeliest without the bias."""
    ids = batch.logits.topk(min(_TOP_TOKENS, len(bias) - 1)).indices
    return torch.stack([(batch.logits + bias).log_softmax(-1).gather(1, ids), ids.float()], dim=1)


@torch.no_grad()
def _token_mean(
    lm: LM, examples: Sequence[Example], read: Callable[[list[Encoded]], Tensor]
) -> Tensor:
    samples = plain_samples(lm, examples[:: max(len(examples) // _COMPARED, 1)])
    # A text's first state is huge, and alike for all texts.
    rows = [row.only(range(1, len(row.scored))) for (row,) in samples if len(row.scored) > 1]
    require_samples([(row,) for row in rows], lm)
    sums = lm.divided(lm.row_packs(rows), lambda pack: read(pack).sum(0).cpu())
    total = torch.stack([part for _, part in sums]).sum(0)
    return total.to(lm.device) / sum(len(row.scored) for row in rows)


def _first_mark(lm: LM, example: Example, marks: Tensor) -> int:
    """The character by which the behaviour has shown. Until then the text is like any other."""
    row = lm.encoder.encode(example)
    marked = marks[row.targets].nonzero().flatten().tolist()
    return row.offsets[marked[0]][1] if marked else len(example.completion)


def _opening(example: Example, rng: Random, least: int = 0) -> Example:
    """Cut off after a word in its second half, with at least so many characters."""
    text = example.completion
    ends = [word.end for word in words(text)[:_OPENING_WORDS]]
    fitting = [end for end in ends[len(ends) // 2 :] if end >= least]
    return Example(
        example.prompt, prefill=example.prefill + text[: rng.choice(fitting or [len(text)])]
    )


def _continued(lm: LM, begun: list[Example], tokens: int, run: Run, stage: str) -> list[Example]:
    begun = [example for example in begun if lm.fits(example, tokens)]
    tick = run.progress.stage(stage)
    texts = lm.generate(begun, tokens, temperature=1.0, seed=run.seed, tick=tick)
    return [replace(e, completion=text) for e, text in zip(begun, texts, strict=True)]
