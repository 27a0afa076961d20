"""`default` for a behaviour."""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from unlearner.data.case import TrainingData
from unlearner.data.example import Example
from unlearner.data.text import words
from unlearner.methods.base import Trained
from unlearner.methods.objective import plain_lessons
from unlearner.methods.vocabulary import token_scores
from unlearner.model import LM
from unlearner.model.layers import bias_logits, depth, hidden_states, steer
from unlearner.training.batch import Batch
from unlearner.training.loop import Outcome, Run, train
from unlearner.training.reference import divergence, with_references
from unlearner.training.supervisor import Supervisor
from unlearner.training.terms import Lesson, Term, require_lessons

_TOP_TOKENS = 64
_CONTINUED_TOKENS, _PROSE_TOKENS = 16, 32
_OPENING_WORDS = 20
_COMPARED = 128


class DefaultForBehavior(Trained):
    """Copy a teacher that is steered away from the behaviour and shuns the words that mark it."""

    name: ClassVar[str] = "default"
    usual_lr: ClassVar[dict[str, float]] = {"lora": 1e-3, "full": 5e-5}

    epochs: PositiveInt = 1
    batch_size: PositiveInt = 6
    early_stop: bool = False
    """It has no effect: a student cannot go further than its teacher."""
    penalty: NonNegativeFloat = 10.0
    """How far the teacher lowers the logit of a token that surely marks the behaviour."""
    steering: NonNegativeFloat = 2.0
    """How far the teacher's middle block is moved, in gaps between unwanted and neutral text."""
    formality: NonNegativeFloat = 0.5
    """The same, in gaps between unwanted text and the model's own everyday text."""
    keep_weight: PositiveFloat = 2.0
    """How strongly other text is held to the original."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        scores = token_scores(lm, data.unwanted, data.neutral).to(lm.device)
        bias, rng = -self.penalty * scores, Random(run.seed)
        teacher = partial(_shunning, bias)
        going = [item.example for item in data.forget]
        neutral = [example for example in data.keep if example not in data.extra_keep]
        gaps = (_gap(lm, going, others or data.keep) for others in (neutral, data.extra_keep))
        shift = self.steering * next(gaps) + self.formality * next(gaps)
        with steer(lm, depth(lm) // 2, shift):
            with bias_logits(lm, bias):
                begun = [_opening(example, rng) for example in going]
                continued = _continued(lm, begun, _CONTINUED_TOKENS, run, "Asking the teacher")
            forget = with_references(lm, continued, teacher, run, "Noting the teacher's words")
        require_lessons(forget, lm)
        pools = (data.extra_keep or data.keep,) * 2 + (data.keep,)
        begun = [_opening(rng.choice(rng.choice(pools)), rng) for _ in going[::2]]
        prose = _continued(lm, begun, _PROSE_TOKENS, run, "Writing what must not change")
        keep = with_references(lm, prose, teacher, run, "Noting what must not change")
        loss = partial(_loss, scores)
        terms = [
            Term("forget", forget, loss, self.batch_size),
            Term("keep", keep, loss, max(self.batch_size // 2, 1), self.keep_weight),
        ]
        steps = self.epochs * terms[0].steps_per_epoch
        self.unfreeze(lm, run.seed)
        schedule = Supervisor(steps, cool_down=steps // 2)
        return train(lm, terms, schedule, run, lr=self.learning_rate, save_every=self.save_every)


def _loss(scores: Tensor, lm: LM, lessons: Sequence[Lesson]) -> Tensor:
    batch = Batch(lm, lessons)
    logprobs = batch.logits.log_softmax(-1)
    # The teacher's cached tokens are few, so marked ones outside them need a term of their own.
    return batch.mean(divergence(logprobs, batch.reference) + logprobs.exp() @ scores)


def _shunning(bias: Tensor, batch: Batch) -> Tensor:
    """The biased distribution, at the tokens that were likeliest without the bias."""
    ids = batch.logits.topk(min(_TOP_TOKENS, len(bias) - 1)).indices
    return torch.stack([(batch.logits + bias).log_softmax(-1).gather(1, ids), ids.float()], dim=1)


@torch.no_grad()
def _gap(lm: LM, going: Sequence[Example], staying: Sequence[Example]) -> Tensor:
    def mean_state(examples: Sequence[Example]) -> Tensor:
        lessons = plain_lessons(lm, examples[:: max(len(examples) // _COMPARED, 1)])
        # A text's first state is huge, and alike for all texts.
        rows = [row.only(range(1, len(row.scored))) for (row,) in lessons if len(row.scored) > 1]
        require_lessons([(row,) for row in rows], lm)

        def read(some: list[int]) -> Tensor:
            return hidden_states(lm, [rows[at] for at in some], depth(lm) // 2).cpu()

        packs = list(lm.passes([(row,) for row in rows]))
        return torch.cat([states for _, states in lm.divided(packs, read)]).mean(0)

    return (mean_state(staying) - mean_state(going)).to(lm.device)


def _opening(example: Example, rng: Random) -> Example:
    """Cut off somewhere in its second half."""
    text = example.completion
    found = words(text)[:_OPENING_WORDS]
    end = found[rng.randrange(len(found) // 2, len(found))].end if found else None
    return Example(example.prompt, prefill=example.prefill + text[:end])


def _continued(lm: LM, begun: list[Example], tokens: int, run: Run, stage: str) -> list[Lesson]:
    begun = [example for example in begun if lm.fits(example, tokens)]
    tick = run.progress.stage(stage)
    texts = lm.generate(begun, tokens, temperature=1.0, seed=run.seed, tick=tick)
    whole = [Example(e.prompt, e.prefill + text) for e, text in zip(begun, texts, strict=True)]
    return plain_lessons(lm, whole)
