"""Faster matrix products, LoRA layers, RMSNorm and token log-probabilities, mainly for a CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_PLAIN_NORMS = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Qwen2", "Qwen3", "Phi3")}
_FEW_ROWS = range(3, 112)
"""For this many rows, as in a generation step, the weight first is up to twice as fast."""
_USUAL_ROWS = 64
"""The batch size for which oneDNN is asked to lay out a weight."""


def speed_up(model: Any, *, prepacked: bool = False) -> None:
    speed_up_products(model, prepacked=prepacked)
    for module in model.modules() if model.device.type == "cpu" else ():
        if type(module).__name__ in _PLAIN_NORMS:
            module.forward = partial(_norm, module)


def speed_up_products(model: Any, *, prepacked: bool = False) -> None:
    for module in model.modules() if model.device.type == "cpu" else ():
        if type(module) in (nn.Linear, Conv1D):
            module.forward = partial(_prepacked if prepacked else _linear, module)


def speed_up_adapter(model: Any) -> None:
    for module in model.modules() if model.device.type == "cpu" else ():
        if type(module) is lora.Linear and type(module.base_layer) in (nn.Linear, Conv1D):
            module.forward = partial(_adapted, module)


def drop_copies(model: Any) -> None:
    """Discard cached copies of weights. A change through `.data` does not invalidate them."""
    for module in model.modules():
        vars(module).pop("copied", None)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` in float32, without gradients, whatever precision the model computes in."""
    with torch.autocast(left.device.type, enabled=False):
        left, right = left.float(), right.float()
        if left.is_cpu and left.numel() and right.numel() and _prefers_onednn(False):
            return _onednn(left.contiguous(), right.T.contiguous())
        return left @ right


def token_logprobs(logits: Tensor, targets: Tensor) -> Tensor:
    return _TokenLogprobs.apply(logits, targets)


@cache
def _prefers_onednn(for_few_rows: bool) -> bool:
    """On AMD's processors MKL is slow on few rows, and leaves AVX-512 unused."""
    cpu: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    gains = "AMD" in cpu.get("cpu_name", "") and (for_few_rows or cpu.get("avx512_f", False))
    return gains and torch.backends.mkldnn.is_available()


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    is_autocast = torch.is_autocast_enabled("cpu")
    is_wide = layer.weight.dtype == torch.float32
    weight = _in_bfloat16(layer) if is_autocast and is_wide else layer.weight
    weight = weight.T if isinstance(layer, Conv1D) else weight
    rows = inputs.reshape(-1, inputs.shape[-1])
    are_few = not torch.is_grad_enabled() and len(rows) in _FEW_ROWS
    by_onednn = _prefers_onednn(are_few) and not is_autocast and rows.dtype == torch.float32
    if are_few:
        outputs = (_onednn(weight, rows) if by_onednn else weight @ rows.T).T.contiguous()
    elif by_onednn:
        outputs = _OneDnnProduct.apply(rows, weight)
    else:
        outputs = nn.functional.linear(rows, weight)
    return _finished(layer, inputs, outputs)


def _prepacked(layer: Any, inputs: Tensor) -> Tensor:
    """Cache the weight in oneDNN's layout. Converting it would take most of a generation step."""
    if torch.is_grad_enabled() or layer.weight.dtype != torch.bfloat16 or not _is_frozen(layer):
        return _linear(layer, inputs)

    def laid_out(weight: Tensor) -> Tensor:
        weight = weight.T.contiguous() if isinstance(layer, Conv1D) else weight
        return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)

    outputs = _onednn(inputs.reshape(-1, inputs.shape[-1]).bfloat16(), _copy_of(layer, laid_out))
    return _finished(layer, inputs, outputs)


def _finished(layer: Any, inputs: Tensor, outputs: Tensor) -> Tensor:
    """Add the bias, and restore the leading dimensions of the inputs."""
    if layer.bias is not None:
        outputs = outputs.add_(layer.bias)
    return outputs.view(*inputs.shape[:-1], -1)


def _in_bfloat16(layer: Any) -> Tensor:
    """Autocast would round a frozen weight anew in every pass."""
    if _is_frozen(layer):
        return _copy_of(layer, Tensor.bfloat16)
    layer.copied = None
    return layer.weight


def _is_frozen(layer: Any) -> bool:
    return layer.weight.is_leaf and not layer.weight.requires_grad


def _copy_of(layer: Any, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """A cached conversion of the weight, which is recomputed when the weight changes."""
    state = (layer.weight.data_ptr(), layer.weight._version)
    if not getattr(layer, "copied", None) or layer.copied[0] != state:
        layer.copied = (state, convert(layer.weight))
    return layer.copied[1]


def _adapted(layer: Any, inputs: Tensor) -> Tensor:
    """Apply a plain LoRA layer in one fused product, instead of three more passes over memory."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    rows = rows.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else rows
    read = layer.lora_A["default"](rows) * layer.scaling["default"]
    outputs = layer.base_layer(rows).addmm_(read, layer.lora_B["default"].weight.T.to(read.dtype))
    return outputs.view(*inputs.shape[:-1], -1)


def _norm(layer: Any, inputs: Tensor) -> Tensor:
    return _RMSNorm.apply(inputs.float(), layer.weight.float(), layer.variance_epsilon)


class _RMSNorm(torch.autograd.Function):
    """Makes half as many passes over the activations as autograd, and saves only the input."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        squares = torch.linalg.vector_norm(inputs, dim=-1, keepdim=True).square_()
        scale = squares.div_(inputs.shape[-1]).add_(epsilon).rsqrt_()
        ctx.save_for_backward(inputs, weight, scale)
        return (inputs * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor | None, None]:
        inputs, weight, scale = ctx.saved_tensors
        scaled = outer * scale
        products = scaled * inputs
        along = (products @ weight)[..., None] * scale.square() / -inputs.shape[-1]
        for_weight = products.flatten(0, -2).sum(0) if ctx.needs_input_grad[1] else None
        return scaled.mul_(weight).addcmul_(inputs, along), for_weight, None


class _TokenLogprobs(torch.autograd.Function):
    """Makes one tensor as large as the logits, where cross-entropy makes three."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.everything, ctx.targets = logits.log_softmax(-1), targets[:, None]
        return ctx.everything.gather(1, ctx.targets)[:, 0]

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        gradient, ctx.everything = ctx.everything.exp_().mul_(-outer[:, None]), None
        return gradient.scatter_add_(1, ctx.targets, outer[:, None]), None


class _OneDnnProduct(torch.autograd.Function):
    """`rows @ weight.T`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        return _onednn(rows, weight)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        for_rows = _onednn(outer, weight.T) if ctx.needs_input_grad[0] else None
        return for_rows, None if rows is None else _onednn(outer.T, rows.T)


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
