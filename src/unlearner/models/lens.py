"""Read each block's output as if it were the last: the logit lens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unlearner.models.architecture import blocks
from unlearner.models.encoding import Encoded
from unlearner.models.hooks import bypassed
from unlearner.models.lm import LM


@torch.no_grad()
def ranks_by_layer(lm: LM, rows: Sequence[Encoded]) -> Tensor:
    """For each block, each scored token's rank in the vocabulary, from 1. Rows are reordered."""
    ranks: list[list[Tensor]] = [[] for _ in range(lm.depth)]
    for pack in lm.row_packs(rows):
        targets = torch.tensor([[token] for row in pack for token in row.targets], device=lm.device)
        for own, states in zip(ranks, lm.hidden_states(pack, *range(lm.depth)), strict=True):
            # With every block bypassed, the model applies just its own last norm and head.
            with bypassed(blocks(lm.model), states[:, None]):
                logits = lm.model(input_ids=targets, use_cache=False).logits[:, 0]
            own.append((~(logits < logits.gather(1, targets))).sum(-1))
    return torch.stack([torch.cat(own) for own in ranks]).cpu()
