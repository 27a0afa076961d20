"""Faster versions of RMSNorm and of token log-probabilities, mainly for a CPU."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from unlearner.models.fast.products import speed_up_products

_PLAIN_NORMS = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Qwen2", "Qwen3", "Phi3")}


def speed_up(model: Any, *, prepacked: bool = False) -> None:
    speed_up_products(model, prepacked=prepacked)
    for module in model.modules() if model.device.type == "cpu" else ():
        if type(module).__name__ in _PLAIN_NORMS:
            module.forward = partial(_norm, module)


def token_logprobs(logits: Tensor, targets: Tensor) -> Tensor:
    return _TokenLogprobs.apply(logits, targets)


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
