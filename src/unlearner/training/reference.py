"""Remember what the original model predicts, so that no second copy of it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unlearner.models import LM, Encoded
from unlearner.models.architecture import text_config
from unlearner.models.encoding import CachedBlockOutputs
from unlearner.models.store import Stored
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.trainer import Run

_TOP_TOKENS = 48
_MOST_LOWER_BYTES = 8 << 30
"""Beyond this much of the disk, the lower blocks run again in each pass."""


def with_references(
    lm: LM,
    samples: Sequence[TrainingSample],
    compute: Callable[[Batch], Tensor],
    run: Run,
    stage: str,
    wanted: Callable[[Encoded], bool] = lambda row: True,
) -> list[TrainingSample]:
    """Attach `compute`'s value for each scored token. Call it before any weight changes."""

    def for_rows(rows: list[Encoded]) -> Sequence[Tensor]:
        values = compute(Batch(lm, [(row,) for row in rows]))
        return values.cpu().split([len(row.scored) for row in rows])

    chosen = [row for rows in samples for row in rows if wanted(row)]
    cached = _cached(lm, chosen, for_rows, run, stage)
    return [tuple(replace(row, reference=cached.get(row)) for row in rows) for rows in samples]


def with_lower_blocks(
    lm: LM, samples: Sequence[TrainingSample], depth: int, run: Run, stage: str
) -> list[TrainingSample]:
    """Rows whose passes start above the first `depth` blocks. Those must stay frozen."""
    width = text_config(lm.model).hidden_size
    size = 4 * width * sum(len(row.inputs) for rows in samples for row in rows)
    if not depth or not lm.abilities.skips_blocks or size > _MOST_LOWER_BYTES:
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
