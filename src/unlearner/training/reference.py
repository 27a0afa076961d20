"""Remember what the original model predicts, so that no second copy of it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unlearner.data.progress import Tick
from unlearner.model import LM, Row
from unlearner.training.terms import Lesson

_TOP_TOKENS = 48


def with_references(
    lm: LM,
    lessons: Sequence[Lesson],
    summarise: Callable[[Tensor, Tensor], Tensor],
    tick: Tick,
    wanted: Callable[[Row], bool] = lambda row: True,
) -> list[Lesson]:
    """Call it before any weight changes."""
    rows = list(dict.fromkeys(row for lesson in lessons for row in lesson if wanted(row)))
    values = dict(zip(rows, lm.read(rows, summarise, tick), strict=True))
    return [tuple(replace(row, reference=values.get(row)) for row in rows) for rows in lessons]


def likeliest_tokens(logits: Tensor, targets: Tensor) -> Tensor:
    """For each position, the likeliest tokens' log-probabilities stacked on their ids."""
    top = logits.log_softmax(-1).topk(min(_TOP_TOKENS, logits.shape[-1] - 1))
    return torch.stack([top.values, top.indices.float()], dim=1)


def divergence(logprobs: Tensor, reference: Tensor) -> Tensor:
    """KL(original ‖ now) at each position, with the original's unlikely tokens as one outcome."""
    then, ids = reference.to(logprobs.device).unbind(dim=1)
    now = logprobs.gather(1, ids.long())
    rest_then, rest_now = ((1 - part.exp().sum(-1)).clamp_min(1e-6) for part in (then, now))
    return (then.exp() * (then - now)).sum(-1) + rest_then * (rest_then / rest_now).log()
