"""Round a model's weights as a quantiser would, while keeping them in float32."""

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from unlearner.models.blocks import blocks
from unlearner.models.lm import LM

_GROUP = 32


@torch.no_grad()
def quantise(lm: LM, bits: int) -> None:
    """In place: every matrix in the blocks. Embeddings and norms stay, as is usual."""
    for module in blocks(lm.model).modules():
        if isinstance(module, nn.Linear | Conv1D):
            weight = module.weight.T if isinstance(module, Conv1D) else module.weight
            weight.copy_(rounded(weight, bits))


def rounded(weight: Tensor, bits: int) -> Tensor:
    """To the nearest of 2**bits even levels between each group's least and greatest value."""
    width = weight.shape[1]
    filled = torch.cat([weight, weight[:, -1:].expand(-1, -width % _GROUP)], dim=1)
    groups = filled.unflatten(1, (-1, _GROUP))
    low, high = groups.aminmax(dim=-1, keepdim=True)
    step = ((high - low) / (2**bits - 1)).clamp_min(1e-12)
    return (((groups - low) / step).round() * step + low).flatten(1)[:, :width]
