"""Remember what the original model predicts, so that no second copy of it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unlearner.data.progress import Tick
from unlearner.model import LM, Row
from unlearner.training.batch import Batch
from unlearner.training.terms import Lesson

_TOP_TOKENS = 48


@torch.no_grad()
def with_references(
    lm: LM,
    lessons: Sequence[Lesson],
    compute: Callable[[Batch], Tensor],
    tick: Tick,
    wanted: Callable[[Row], bool] = lambda row: True,
) -> list[Lesson]:
    """Attach `compute`'s value for each scored token. Call it before any weight changes."""
    alone = [(row,) for row in dict.fromkeys(r for rows in lessons for r in rows if wanted(r))]
    values: dict[Row, Tensor] = {}
    for run in lm.passes(alone):
        batch = Batch(lm, [alone[index] for index in run])
        parts = compute(batch).cpu().split([len(row.scored) for row in batch.rows])
        values.update(zip(batch.rows, parts, strict=True))
        tick(len(values), len(alone))
    return [tuple(replace(row, reference=values.get(row)) for row in rows) for rows in lessons]


def top_values(scores: Tensor, count: int) -> Tensor:
    """For each position, the highest scores stacked on their token ids."""
    top = scores.topk(min(count, scores.shape[-1]))
    return torch.stack([top.values, top.indices.float()], dim=1)


def distribution(logits: Tensor) -> Tensor:
    """A compact stand-in for a whole distribution: its likeliest tokens, and the rest as one."""
    return top_values(logits.log_softmax(-1), min(_TOP_TOKENS, logits.shape[-1] - 1))


def cross_entropy(logprobs: Tensor, target: Tensor) -> Tensor:
    """At each position, against a `distribution`."""
    then, ids = target.to(logprobs.device).unbind(dim=1)
    return -(_with_rest(then).exp() * _with_rest(logprobs.gather(1, ids.long()))).sum(-1)


def divergence(logprobs: Tensor, target: Tensor) -> Tensor:
    """KL(target ‖ now) at each position, against a `distribution`."""
    then = _with_rest(target[:, 0].to(logprobs.device))
    return cross_entropy(logprobs, target) + (then.exp() * then).sum(-1)


def _with_rest(logprobs: Tensor) -> Tensor:
    rest = (1 - logprobs.exp().sum(-1, keepdim=True)).clamp_min(1e-6)
    return torch.cat([logprobs, rest.log()], dim=-1)
