"""Cache the outputs of the original model, so that training needs no second copy of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unlearner.models import LM, Encoded
from unlearner.models.architecture import text_config
from unlearner.models.encoding import CachedBlockOutputs
from unlearner.models.store import Stored
from unlearner.training.terms import Batch, TrainingSample
from unlearner.training.trainer import Run

_TOP_TOKENS = 48
"""A cached distribution has this many tokens, since a whole vocabulary would be too large."""
_MAX_CACHED_BYTES = 8 << 30
"""If the lower blocks' outputs need more disk space than this, they are not cached."""


def with_references(
    lm: LM,
    samples: Sequence[TrainingSample],
    compute: Callable[[Batch], Tensor],
    run: Run,
    stage: str,
    wanted: Callable[[Encoded], bool] = lambda row: True,
) -> list[TrainingSample]:
    """Give each wanted row the result of `compute` as its `reference`.

    `compute` returns one entry for each scored token. Call this before any weight changes.
    """

    def for_rows(rows: list[Encoded]) -> Sequence[Tensor]:
        values = compute(Batch(lm, [(row,) for row in rows]))
        return values.cpu().split([len(row.scored) for row in rows])

    chosen = [row for rows in samples for row in rows if wanted(row)]
    cached = _cached(lm, chosen, for_rows, run, stage)
    return [tuple(replace(row, reference=cached.get(row)) for row in rows) for rows in samples]


def with_lower_blocks(
    lm: LM, samples: Sequence[TrainingSample], depth: int, run: Run, stage: str
) -> list[TrainingSample]:
    """Cache the output of the first `depth` blocks, which are frozen, so that passes skip them."""
    width = text_config(lm.model).hidden_size
    size = 4 * width * sum(len(row.inputs) for rows in samples for row in rows)
    if not depth or not lm.abilities.skips_blocks or size > _MAX_CACHED_BYTES:
        return list(samples)

    def for_rows(rows: list[Encoded]) -> Sequence[Tensor]:
        [states] = lm.hidden_states(rows, depth - 1, every_token=True)
        return states.cpu().split([len(row.inputs) for row in rows])

    cached = _cached(lm, [row for rows in samples for row in rows], for_rows, run, stage)
    return [
        tuple(replace(r, lower=CachedBlockOutputs(depth, cached[r])) for r in rows)
        for rows in samples
    ]


@torch.no_grad()
def _cached(
    lm: LM,
    rows: list[Encoded],
    compute: Callable[[list[Encoded]], Sequence[Tensor]],
    run: Run,
    stage: str,
) -> dict[Encoded, Stored]:
    rows = list(dict.fromkeys(rows))
    cached: dict[Encoded, Stored] = {}
    for pack, values in lm.divided(lm.row_packs(rows), compute):
        cached.update(zip(pack, map(run.store.put, values), strict=True))
        run.progress.advance(stage, len(cached), len(rows))
    return cached


def predictions(batch: Batch) -> Tensor:
    return distribution(batch.logits)


def kl_loss(batch: Batch) -> Tensor:
    """Each row's mean KL divergence from the cached `predictions` of the original."""
    return batch.mean(divergence(batch.logits.log_softmax(-1), batch.reference))


def top_values(scores: Tensor, count: int) -> Tensor:
    """The highest scores and their token ids, with shape (positions, 2, count)."""
    top = scores.topk(min(count, scores.shape[-1]))
    return torch.stack([top.values, top.indices.float()], dim=1)


def distribution(logits: Tensor) -> Tensor:
    """A compact form of a distribution: its likeliest tokens. All others form one bucket."""
    return top_values(logits.log_softmax(-1), min(_TOP_TOKENS, logits.shape[-1] - 1))


def cross_entropy(logprobs: Tensor, target: Tensor) -> Tensor:
    """The cross-entropy at each position. `target` comes from `distribution`."""
    original, ids = target.to(logprobs.device).unbind(dim=1)
    return -(_with_rest(original).exp() * _with_rest(logprobs.gather(1, ids.long()))).sum(-1)


def divergence(logprobs: Tensor, target: Tensor) -> Tensor:
    """KL(target ‖ model) at each position. `target` comes from `distribution`."""
    original = _with_rest(target[:, 0].to(logprobs.device))
    return cross_entropy(logprobs, target) + (original.exp() * original).sum(-1)


def _with_rest(logprobs: Tensor) -> Tensor:
    """Append the log-probability of the bucket of all other tokens."""
    rest = (1 - logprobs.exp().sum(-1, keepdim=True)).clamp_min(1e-6)
    return torch.cat([logprobs, rest.log()], dim=-1)
