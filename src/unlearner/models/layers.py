"""Reach inside a model: its blocks, their matrices and their outputs."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers.pytorch_utils import Conv1D

from unlearner.models.blocks import blocks, output_of
from unlearner.models.encoding import Encoded
from unlearner.models.fast.passes import pick
from unlearner.models.lm import LM

Matrices = Literal["mlp", "qv", "qv+mlp", "all"]

_QUERY_VALUE = ("q_proj", "v_proj", "qkv_proj", "c_attn", "query_key_value")
_MLP_NAMES = ("mlp", "feed_forward", "ffn", "fc1", "fc2")
_FUSED = ("mixer.out_proj", "mixer.dt_proj")


def depth(lm: LM) -> int:
    return len(blocks(lm.model))


def inner_blocks(lm: LM) -> range:
    """All but the first and last block, whose changes reach every prompt alike."""
    count = depth(lm)
    return range(1, count - 1) if count > 3 else range(count)


def mlp_projections(lm: LM, indices: Sequence[int]) -> dict[str, Any]:
    """By full name, the up and down projections of these blocks, or else all their matrices."""
    return projections(lm, indices, "mlp")


def projections(lm: LM, indices: Sequence[int], which: Matrices) -> dict[str, Any]:
    """By full name. A block that has none of that kind gives all its matrices."""

    def is_wanted(name: str) -> bool:
        is_mlp = name.startswith(_MLP_NAMES) and not name.endswith(("gate_proj", "gate", "router"))
        return ("mlp" in which and is_mlp) or ("qv" in which and name.endswith(_QUERY_VALUE))

    names = {module: name for name, module in lm.model.named_modules()}
    found = {}
    for index in indices:
        matrices = {
            name: module
            for name, module in blocks(lm.model)[index].named_modules()
            # State-space mixers read these weights without calling them, so PEFT refuses them.
            if isinstance(module, nn.Linear | Conv1D) and not name.endswith(_FUSED)
        }
        wanted = [module for name, module in matrices.items() if is_wanted(name)]
        found.update({names[module]: module for module in wanted or matrices.values()})
    return found


def input_width(matrix: Any) -> int:
    return matrix.nx if isinstance(matrix, Conv1D) else matrix.in_features


def down_projections(lm: LM, indices: Sequence[int]) -> dict[str, Any]:
    return dict(mlp_projections(lm, [index]).popitem() for index in indices)


def hidden_states(
    lm: LM, rows: Sequence[Encoded], layer: int, *, every_token: bool = False
) -> Tensor:
    """A block's output where it predicts the scored tokens, or at every token that is read."""
    laid_out = lm.arrange(rows)
    # FSDP needs every rank to go through the same blocks.
    stop = not lm.budget.sharded
    states = output_of(blocks(lm.model)[layer], lambda: laid_out.logits(lm.model, [0]), stop=stop)
    everywhere = [node for path in laid_out.paths for node in path]
    return pick(states, everywhere if every_token else laid_out.scored).float()


def states_by_layer(lm: LM, rows: Sequence[Encoded], layers: Sequence[int]) -> Tensor:
    """Token, layer, feature: `hidden_states` of several blocks, in ascending order, in one pass."""
    caught: list[Tensor] = []

    def catch(_: nn.Module, args: Any, output: Any) -> None:
        caught.append(output[0] if isinstance(output, tuple) else output)

    with ExitStack() as hooks:
        for layer in layers[:-1]:
            hooks.enter_context(blocks(lm.model)[layer].register_forward_hook(catch))
        last = hidden_states(lm, rows, layers[-1])
    scored = lm.arrange(rows).scored
    return torch.stack([*(pick(states, scored).float() for states in caught), last], dim=1)


def bias_logits(lm: LM, bias: Tensor) -> RemovableHandle:
    """Add `bias` to the vocabulary head's output, for as long as the result is entered."""
    head = lm.model.get_output_embeddings()
    return head.register_forward_hook(lambda _module, _args, output: output + bias)


def steer(lm: LM, layer: int, shift: Tensor) -> RemovableHandle:
    """Add `shift` to the block's output: for good, or for as long as the result is entered."""

    def add(_: nn.Module, args: Any, output: Any) -> Any:
        return (output[0] + shift, *output[1:]) if isinstance(output, tuple) else output + shift

    return blocks(lm.model)[layer].register_forward_hook(add)
