"""Round a model's weights as a quantiser would, while keeping their type."""

import torch
from torch import Tensor

from unlearner.models.architecture import weight_matrices
from unlearner.models.lm import LM

_GROUP = 32
"""Weights that share one scale, as in the blocks of llama.cpp's simplest formats."""


@torch.no_grad()
def quantise(lm: LM, bits: int) -> None:
    """Round in place.

    As usual, embeddings, norms and the fused experts' routers are not rounded.
    """
    for weight in weight_matrices(lm.model):
        weight.copy_(rounded(weight.float(), bits))


def rounded(weight: Tensor, bits: int) -> Tensor:
    """Round each group to 2**bits evenly spaced levels between its minimum and maximum."""
    width = weight.shape[1]
    filled = torch.cat([weight, weight[:, -1:].expand(-1, -width % _GROUP)], dim=1)
    groups = filled.unflatten(1, (-1, _GROUP))
    low, high = groups.aminmax(dim=-1, keepdim=True)
    step = ((high - low) / (2**bits - 1)).clamp_min(1e-12)
    return (((groups - low) / step).round() * step + low).flatten(1)[:, :width]
