"""Read each block's output as if it were the last: the logit lens."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor

from unlearner.models.blocks import blocks, bypassed
from unlearner.models.encoding import Encoded
from unlearner.models.fast.passes import pick
from unlearner.models.lm import LM


@torch.no_grad()
def ranks_by_layer(lm: LM, rows: Sequence[Encoded]) -> Tensor:
    """For each block, each scored token's rank in the vocabulary, from 1. In no set row order."""
    packs = lm.passes([(row,) for row in rows])
    return torch.cat([_ranks(lm, [rows[at] for at in pack]) for pack in packs], dim=1)


def _ranks(lm: LM, rows: Sequence[Encoded]) -> Tensor:
    laid_out, outputs = lm.arrange(rows), []

    def catch(_block: object, _inputs: object, output: Tensor) -> None:
        outputs.append(pick(output, laid_out.scored))

    with ExitStack() as hooks:
        for block in blocks(lm.model):
            hooks.enter_context(block.register_forward_hook(catch))
        laid_out.logits(lm.model, [0])
    targets = torch.tensor([[token] for row in rows for token in row.targets], device=lm.device)
    ranks = []
    for states in outputs:
        # With every block bypassed, the model applies just its own last norm and head.
        with bypassed(blocks(lm.model), states[:, None]):
            logits = lm.model(input_ids=targets, use_cache=False).logits[:, 0]
        ranks.append((~(logits < logits.gather(1, targets))).sum(-1))
    return torch.stack(ranks).cpu()
