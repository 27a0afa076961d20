"""`default` for a behaviour: a steered teacher, and the tokens that it must avoid."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import ClassVar

import numpy as np
import regex
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.data.training import TrainingData
from unlearner.methods.default.subspace import SubspaceMethod
from unlearner.models import LM, Encoded
from unlearner.models.distributed import whole
from unlearner.models.hooks import bias_logits, steer
from unlearner.training.reference import divergence, kl_loss, predictions, with_references
from unlearner.training.stopping import EarlyStopping
from unlearner.training.terms import FORGET, RETAIN, Batch, Term, plain_samples, require_samples
from unlearner.training.trainer import Outcome, Run, Trainer

_TOP_TOKENS = 64
"""The teacher's distribution is cached at this many tokens."""
_TEACHER_TOKENS = 16
"""The length of the teacher's continuation of each unwanted opening."""
_PROSE_TOKENS = 96
"""The length of each long retain text."""
_FORGET_TEXTS_PER_PROSE = 6
"""One long retain text is written for this many forget texts."""
_WORD_DROP_RATE = 0.1
"""The untidy copy of a long retain text lacks this share of its words and punctuation."""
_OPENING_WORDS = 20
"""The maximum length of an opening that the model continues."""
_STATISTICS_TEXTS = 128
"""Means and input directions are computed from about this many texts."""
_COMMON_PROBABILITY = 1e-4
"""A token that is this common in everyday text, such as "f", also starts many harmless words."""
_HABIT_PROBABILITY = 1e-2
"""No such token is this common. One that is belongs to a habit in all of the model's text."""
_WORD_OR_MARK = re.compile(r"\w+|\S")
_PRIOR_COUNT = 3.0
"""Added to each token's count, so that a token with few uses gets a low score."""
_TYPICAL_SCORE = 0.5
"""A token with this score is at least three times as frequent in the unwanted texts."""
_NEIGHBOURS = 5
"""A rare token is compared with this many typical tokens, those with the nearest embeddings."""
_MIN_SIMILARITY = 0.4
"""Below this mean cosine with those neighbours, a rare token gets no score from them."""
_TOKENS_PER_CHUNK = 4096
"""Limits the memory of the table of cosines."""
_PUNCTUATION = regex.compile(r"[\p{P}\s]*|<.*>?")


class DefaultForBehavior(SubspaceMethod):
    """Imitate a teacher that is steered away from the behaviour and avoids its typical words."""

    usual_lr: ClassVar[dict[str, float]] = {"lora": 2e-3, "full": 5e-5}

    epochs: PositiveInt = 1
    batch_size: PositiveInt = 6
    # Longer training cannot overshoot, because the student only approaches its teacher.
    early_stop: ClassVar[bool] = False  # type: ignore[misc]
    penalty: NonNegativeFloat = 10.0
    """How far the teacher lowers the logit of a token that is clearly typical of the behaviour."""
    steering: NonNegativeFloat = 2.3
    """The shift of the teacher's middle block, in multiples of neutral minus unwanted text."""
    formality: NonNegativeFloat = 0.7
    """A further shift, in multiples of the model's everyday text minus unwanted text."""
    keep_weight: PositiveFloat = 7.0
    """The weight of the KL loss on other text."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        examples, rng = [item.example for item in data.forget], Random(run.seed)
        typicality = token_scores(lm, data.unwanted, data.neutral).to(lm.device)
        scores = typicality * _rarity(lm, data.extra_retain or data.retain)
        # The teacher is the original, with a bias on its logits and a shift of its middle block.
        bias = -self.penalty * scores
        teacher, middle = partial(_teacher_predictions, bias), lm.depth // 2
        neutral = [example for example in data.retain if example not in data.extra_retain]
        unwanted, polite, everyday = (
            _token_mean(lm, texts or data.retain, lambda r: lm.hidden_states(r, middle)[0])
            for texts in (examples, neutral, data.extra_retain)
        )
        shift = self.steering * (polite - unwanted) + self.formality * (everyday - unwanted)
        openings = [_random_opening(e, rng, _onset(lm, e, typicality)) for e in examples]
        with steer(lm.model, middle, shift):
            with bias_logits(lm.model, bias):
                continued = _continued(lm, openings, _TEACHER_TOKENS, run, "Asking the teacher")
            forget = plain_samples(lm, continued)
            forget = with_references(lm, forget, teacher, run, "Scoring with the teacher")
        require_samples(forget, lm)
        prose = plain_samples(lm, _retain_texts(lm, data, run))
        stride = max(len(forget) // _STATISTICS_TEXTS, 1)
        with self.unfreezing(lm, run.seed, forget[::stride], bool(prose)):
            retain = with_references(lm, prose, predictions, run, "Scoring the retain set")
        terms = [
            Term(FORGET, forget, partial(_forget_loss, scores), self.batch_size),
            Term(RETAIN, retain, kl_loss, max(self.batch_size // 2, 1), self.keep_weight),
        ]
        steps = self.epochs * terms[0].steps_per_epoch
        stopping = EarlyStopping(steps, cool_down=steps // 2)
        return Trainer(lm, run, self.learning_rate, self.save_every).train(terms, stopping)


def _forget_loss(scores: Tensor, batch: Batch) -> Tensor:
    logprobs = batch.logits.log_softmax(-1)
    # Few of the teacher's tokens are cached, so the second term penalises the other typical ones.
    return batch.mean(divergence(logprobs, batch.reference) + logprobs.exp() @ scores)


def _retain_texts(lm: LM, data: TrainingData, run: Run) -> list[Example]:
    """Long, short, tidy and untidy text, so that the adapter cannot rely on length or tidiness."""
    rng, everyday = Random(run.seed), list(dict.fromkeys(data.extra_retain))
    bare = [example for example in everyday if not example.prompt] or data.retain
    starts = (rng.choice(bare) for _ in data.forget[::_FORGET_TEXTS_PER_PROSE])
    openings = [_random_opening(start, rng) for start in starts]
    tokens = min(_PROSE_TOKENS, lm.context_length // 4)
    long = _continued(lm, openings, tokens, run, "Writing retain text")
    split = (_WORD_OR_MARK.findall(example.completion) for example in long)
    thinned = (" ".join(p for p in parts if rng.random() > _WORD_DROP_RATE) for parts in split)
    untidy = [Example(completion=text) for text in thinned]
    neutral = [example for example in data.retain if example not in everyday]
    return [*long, *untidy, *everyday, *neutral[: len(long)]]


def _rarity(lm: LM, ordinary: Sequence[Example]) -> Tensor:
    """For each token, a factor from 0 to 1 that spares it if ordinary text needs it."""
    frequency = _token_mean(lm, ordinary, lambda rows: lm.logits(rows).softmax(-1))
    discount = torch.exp(-frequency / _COMMON_PROBABILITY)
    return torch.where(frequency < _HABIT_PROBABILITY, discount, 1)


def _teacher_predictions(bias: Tensor, batch: Batch) -> Tensor:
    """The biased distribution, at the tokens that were likeliest without the bias."""
    ids = batch.logits.topk(min(_TOP_TOKENS, len(bias) - 1)).indices
    return torch.stack([(batch.logits + bias).log_softmax(-1).gather(1, ids), ids.float()], dim=1)


@torch.no_grad()
def _token_mean(
    lm: LM, examples: Sequence[Example], read: Callable[[list[Encoded]], Tensor]
) -> Tensor:
    """The mean over the examples' tokens of what `read` returns for each token."""
    samples = plain_samples(lm, examples[:: max(len(examples) // _STATISTICS_TEXTS, 1)])
    # The first token is skipped, because its state is huge and similar in all texts.
    rows = [row.only(range(1, len(row.scored))) for (row,) in samples if len(row.scored) > 1]
    require_samples([(row,) for row in rows], lm)
    sums = lm.divided(lm.row_packs(rows), lambda pack: read(pack).sum(0).cpu())
    total = torch.stack([part for _, part in sums]).sum(0)
    return total.to(lm.device) / sum(len(row.scored) for row in rows)


def _onset(lm: LM, example: Example, typicality: Tensor) -> int:
    """The end of the first typical token, in characters. Before it, the text is like any other."""
    row = lm.encoder.encode(example)
    typical = typicality[row.targets].nonzero().flatten().tolist()
    return row.offsets[typical[0]][1] if typical else len(example.completion)


def _random_opening(example: Example, rng: Random, min_length: int = 0) -> Example:
    """The text as a prefill, cut after a word in its second half, and not before `min_length`."""
    text = example.completion
    ends = [word.end for word in words(text)[:_OPENING_WORDS]]
    fitting = [end for end in ends[len(ends) // 2 :] if end >= min_length]
    cut = rng.choice(fitting or [len(text)])
    return Example(example.prompt, prefill=example.prefill + text[:cut])


def _continued(lm: LM, starts: list[Example], tokens: int, run: Run, stage: str) -> list[Example]:
    openings = [example for example in starts if lm.fits(example, tokens)]
    tick = run.progress.stage(stage)
    texts = lm.generate(openings, tokens, temperature=1.0, seed=run.seed, tick=tick)
    return [replace(e, completion=text) for e, text in zip(openings, texts, strict=True)]


def token_scores(lm: LM, unwanted: Sequence[str], neutral: Sequence[str]) -> Tensor:
    """Score each token from 0 to 1. A token that the texts lack is scored by similar tokens."""
    vectors = whole(lm.model.get_output_embeddings().weight.detach()).float().cpu()
    in_unwanted = _text_counts(lm, unwanted, len(vectors))
    in_neutral = _text_counts(lm, neutral, len(vectors)) * len(unwanted) / len(neutral)
    uses = in_unwanted + in_neutral
    # The share of a token's uses that the behaviour explains, shrunk where they are few.
    from_counts = ((in_unwanted - in_neutral) / (uses + _PRIOR_COUNT)).clamp_min(0)
    typical = (from_counts >= _TYPICAL_SCORE).nonzero().flatten()
    if not len(typical):
        return torch.zeros_like(from_counts)
    vectors = normalize(vectors - vectors.mean(0), dim=-1)
    cosines = (chunk @ vectors[typical].T for chunk in vectors.split(_TOKENS_PER_CHUNK))
    nearest = min(_NEIGHBOURS, len(typical))
    similarity = torch.cat([part.topk(nearest).values.mean(-1) for part in cosines])
    trust = uses / (uses + _PRIOR_COUNT)
    scores = from_counts.maximum((1 - trust) * (similarity / _MIN_SIMILARITY - 1).clamp(0, 1))
    # Thousands of ordinary words have a small score, and avoiding them would spoil all prose.
    scores = (2 * (scores - _TYPICAL_SCORE) / (1 - _TYPICAL_SCORE)).clamp(0, 1)
    for token in scores.nonzero().flatten().tolist():
        # A file's style of punctuation is not part of the behaviour.
        if _PUNCTUATION.fullmatch(lm.tokenizer.decode([token])):
            scores[token] = 0
    return scores


def _text_counts(lm: LM, texts: Sequence[str], size: int) -> Tensor:
    """For each token, the number of texts that have it, in lower case or capitalised."""
    counts = np.zeros(size, dtype=np.float32)
    forms = [[f" {case(text[:1000])}" for text in texts] for case in (str.lower, str.title)]
    encoded = (lm.tokenizer(form, add_special_tokens=False, verbose=False) for form in forms)
    for lower, title in zip(*(batch["input_ids"] for batch in encoded), strict=True):
        counts[list({*lower, *title})] += 1
    return torch.from_numpy(counts)
