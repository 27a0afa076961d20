"""Work with a model that the caller has loaded, without ever changing it."""

import copy
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel
from torch import Tensor, nn

from unlearner.core.errors import InputError
from unlearner.models.checkpoints.merging import require_mergeable
from unlearner.models.distributed.sharding import is_shard

_LEFT_BY_WRAPPERS = ("_hf_hook", "_old_forward", "_original_forward", "hf_device_map")


def unwrapped(model: Any) -> Any:
    """Remove any wrapper for compilation or parallelism, and refuse what cannot be copied."""
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    if getattr(model, "is_quantized", False):
        raise InputError("The model is quantised. Give the model that it was made from.")
    if any(weight.is_meta or is_shard(weight) for weight in model.parameters()):
        raise InputError(
            "Some of the model's weights are offloaded or sharded. Give its folder or its Hugging "
            "Face id instead."
        )
    for name, config in getattr(model, "peft_config", {}).items():
        require_mergeable(config, f"The adapter {name!r}")
    return model


def independent_copy(model: Any, device: torch.device, dtype: torch.dtype | None) -> Any:
    """A copy that shares nothing with the model, and takes no memory on the model's own devices.

    Args:
        model: From `unwrapped`.
        device: Where the copy's tensors are made.
        dtype: The type of its floating-point tensors. With None, each keeps its own.
    """

    def copied(tensor: Tensor) -> Tensor:
        wanted = dtype if dtype and tensor.is_floating_point() else tensor.dtype
        values = tensor.detach().to(device, wanted, copy=True)
        return nn.Parameter(values, False) if isinstance(tensor, nn.Parameter) else values

    # `deepcopy` takes the objects in this table as copied already.
    copies: dict[int, Any] = {id(t): copied(t) for t in (*model.parameters(), *model.buffers())}
    patches = {name: _patches(module) for name, module in model.named_modules()}
    for own in patches.values():
        copies |= dict.fromkeys(map(id, own.values()))
    duplicate = copy.deepcopy(model, copies)
    for name, module in duplicate.named_modules():
        for attribute in patches[name]:
            vars(module).pop(attribute, None)
    return duplicate


def _patches(module: nn.Module) -> dict[str, Any]:
    """Accelerate, trainers and compilers put their own `forward` or `to` on a module.

    Those stay bound to the caller's module, so a copy that kept them would train its weights.
    """
    return {
        name: value
        for name, value in vars(module).items()
        if (name in _LEFT_BY_WRAPPERS and value is not None)
        or (callable(value) and hasattr(type(module), name) and not isinstance(value, type))
    }
