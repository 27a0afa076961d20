"""Run and save weights in 16 bits, and round them as a quantiser would."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from unlearner.models.architecture import blocks, weight_matrices

HALF = (torch.bfloat16, torch.float16)
_QUANTISER_GROUP = 32
"""Weights that share one scale, as in the blocks of llama.cpp's simplest formats."""


def held_in(model: Any) -> torch.dtype:
    return model.get_input_embeddings().weight.dtype


def narrow(model: Any, dtype: torch.dtype) -> Any:
    """Convert only the matrices.

    Norms and rotary frequencies are small, and need their precision.
    """
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.data = weight.data.to(dtype)
    return model


def rounded_without_bias(weight: torch.Tensor) -> torch.Tensor:
    """Round float32 to bfloat16 stochastically. Exact values do not change.

    Rounding to the nearest value would undo every change of less than half a step.
    """
    generator = torch.Generator().manual_seed(0)
    odds = torch.randint(1 << 16, weight.shape, dtype=torch.int32, generator=generator)
    return ((weight.view(torch.int32) + odds) & -(1 << 16)).view(torch.float32).bfloat16()


def compute_in(model: Any, dtype: torch.dtype) -> None:
    """Compute matrix products in `dtype`, and keep the residual stream in float32."""
    for module in model.modules():
        # On a CPU, autocast skips these norms, and with 16-bit weights they refuse float32 input.
        is_named_so = type(module).__name__.endswith(("LayerNorm", "GroupNorm"))
        if is_named_so or isinstance(module, nn.LayerNorm):
            module.float()
    model.forward = torch.autocast(model.device.type, dtype)(model.forward)
    model.get_input_embeddings().register_forward_hook(lambda _, args, states: states.float())


@contextmanager
def widened(model: Any) -> Iterator[None]:
    """Inside, passes run in float32. Only one block at a time is converted."""
    usual: dict[nn.Parameter, torch.Tensor] = {}
    layers = set(blocks(model))
    inside = set(blocks(model).modules())

    def widen(module: nn.Module, _: Any) -> None:
        for weight in module.parameters(recurse=module in layers):
            if weight.dtype in HALF:
                usual[weight], weight.data = weight.data, weight.data.float()

    def restore(module: nn.Module, *_: Any) -> None:
        for weight in module.parameters(recurse=module in layers):
            weight.data = usual.pop(weight, weight.data)

    with ExitStack() as hooks:
        for module in model.modules() if held_in(model) in HALF else ():
            if module in layers or module not in inside:
                hooks.enter_context(module.register_forward_pre_hook(widen))
                hooks.enter_context(module.register_forward_hook(restore, always_call=True))
        yield


@torch.no_grad()
def quantise(model: Any, bits: int) -> None:
    """Round in place.

    As usual, embeddings, norms and the fused experts' routers are not rounded.
    """
    for weight in weight_matrices(model):
        weight.copy_(rounded(weight.float(), bits))


def rounded(weight: Tensor, bits: int) -> Tensor:
    """Round each group to 2**bits evenly spaced levels between its minimum and maximum."""
    width = weight.shape[1]
    filled = torch.cat([weight, weight[:, -1:].expand(-1, -width % _QUANTISER_GROUP)], dim=1)
    groups = filled.unflatten(1, (-1, _QUANTISER_GROUP))
    low, high = groups.aminmax(dim=-1, keepdim=True)
    step = ((high - low) / (2**bits - 1)).clamp_min(1e-12)
    return (((groups - low) / step).round() * step + low).flatten(1)[:, :width]
