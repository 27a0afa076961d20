"""Run and save weights in the 16-bit type that they are stored in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from unlearner.models.architecture import blocks

HALF = (torch.bfloat16, torch.float16)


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
