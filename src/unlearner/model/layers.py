"""Reach inside a model: its blocks, their matrices and their outputs."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from unlearner.model.blocks import blocks, output_of
from unlearner.model.encoding import Row
from unlearner.model.lm import LM
from unlearner.model.passes import pick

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
    names = {module: name for name, module in lm.model.named_modules()}
    found = {}
    for index in indices:
        matrices = {
            name: module
            for name, module in blocks(lm.model)[index].named_modules()
            if isinstance(module, nn.Linear | Conv1D)
        }
        mlp = [
            module
            for name, module in matrices.items()
            if name.startswith(_MLP_NAMES) and not name.endswith(("gate_proj", "gate", "router"))
        ]
        # State-space mixers read the weights of these without calling them, so PEFT refuses them.
        others = [module for name, module in matrices.items() if not name.endswith(_FUSED)]
        found.update({names[module]: module for module in mlp or others})
    return found


def input_width(matrix: Any) -> int:
    return matrix.nx if isinstance(matrix, Conv1D) else matrix.in_features


def down_projections(lm: LM, indices: Sequence[int]) -> dict[str, Any]:
    return dict(mlp_projections(lm, [index]).popitem() for index in indices)


def hidden_states(lm: LM, rows: Sequence[Row], layer: int, *, every_token: bool = False) -> Tensor:
    """A block's output where it predicts the scored tokens, or at every token that is read."""
    laid_out = lm.arrange(rows)
    # FSDP needs every rank to go through the same blocks.
    stop = not lm.budget.sharded
    states = output_of(blocks(lm.model)[layer], lambda: laid_out.logits(lm.model, [0]), stop=stop)
    everywhere = [node for path in laid_out.paths for node in path]
    return pick(states, everywhere if every_token else laid_out.scored).float()


def steer(lm: LM, layer: int, shift: Tensor) -> None:
    """From now on, add `shift` to the block's output."""

    def add(_: nn.Module, args: Any, output: Any) -> Any:
        return (output[0] + shift, *output[1:]) if isinstance(output, tuple) else output + shift

    blocks(lm.model)[layer].register_forward_hook(add)
