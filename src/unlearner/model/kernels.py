"""Quicker ways to compute the same things, above all on a CPU."""

from functools import partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

_FEW_ROWS = range(6, 112)
_PLAIN_NORMS = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Qwen2", "Qwen3", "Phi3")}


def speed_up(model: Any) -> None:
    if model.device.type != "cpu":
        return
    for module in model.modules():
        if type(module) is nn.Linear and module.bias is None and torch.backends.mkl.is_available():
            module.forward = partial(_linear, module)
        elif type(module).__name__ in _PLAIN_NORMS:
            module.forward = partial(_norm, module)


def speed_up_adapter(model: Any) -> None:
    for module in model.modules() if model.device.type == "cpu" else ():
        if type(module) is lora.Linear and type(module.base_layer) is nn.Linear:
            module.forward = partial(_adapted, module)


def token_logprobs(logits: Tensor, targets: Tensor) -> Tensor:
    return _TokenLogprobs.apply(logits, targets)


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """On the few rows of a generation step, MKL is up to twice as fast with the weight first."""
    if torch.is_grad_enabled() or inputs.numel() // layer.in_features not in _FEW_ROWS:
        return nn.functional.linear(inputs, layer.weight)
    outputs = layer.weight @ inputs.reshape(-1, layer.in_features).T
    return outputs.T.contiguous().view(*inputs.shape[:-1], -1)


def _adapted(layer: Any, inputs: Tensor) -> Tensor:
    """Our own plain adapter, added within its matrix product instead of in three more passes."""
    if torch.is_autocast_enabled("cpu"):
        return lora.Linear.forward(layer, inputs)
    rows = inputs.reshape(-1, layer.in_features)
    read = layer.lora_A["default"](rows) * layer.scaling["default"]
    outputs = layer.base_layer(rows).addmm_(read, layer.lora_B["default"].weight.T)
    return outputs.view(*inputs.shape[:-1], -1)


def _norm(layer: Any, inputs: Tensor) -> Tensor:
    return _RMSNorm.apply(inputs.float(), layer.weight, layer.variance_epsilon)


class _RMSNorm(torch.autograd.Function):
    """Half as many passes over the activations as autograd makes, and none kept but the input."""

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
