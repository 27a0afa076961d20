"""Reach inside a model: its blocks, their matrices and their outputs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from unlearner.model.encoding import Row
from unlearner.model.lm import LM

_MLP_NAMES = ("mlp", "feed_forward", "ffn", "fc1", "fc2")
_FUSED = ("mixer.out_proj", "mixer.dt_proj")


class _Reached(Exception):
    """Ends a pass at the block whose output is wanted."""


def blocks(lm: LM) -> nn.ModuleList:
    depth = lm.model.config.get_text_config().num_hidden_layers
    lists = (m for m in lm.model.get_decoder().modules() if isinstance(m, nn.ModuleList))
    return next(found for found in lists if len(found) == depth)


def inner_blocks(lm: LM) -> range:
    """All but the first and last block, whose changes reach every prompt alike."""
    depth = len(blocks(lm))
    return range(1, depth - 1) if depth > 3 else range(depth)


def mlp_projections(lm: LM, indices: Sequence[int]) -> dict[str, Any]:
    """By full name, the up and down projections of these blocks, or else all their matrices."""
    names = {module: name for name, module in lm.model.named_modules()}
    found = {}
    for index in indices:
        matrices = {
            name: module
            for name, module in blocks(lm)[index].named_modules()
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


def down_projections(lm: LM, indices: Sequence[int]) -> dict[str, Any]:
    return dict(mlp_projections(lm, [index]).popitem() for index in indices)


def hidden_states(lm: LM, rows: Sequence[Row], layer: int) -> Tensor:
    """A block's output at the positions that predict the scored tokens. Later blocks never run."""
    inputs, where = lm.arrange(rows)
    caught = []

    def catch(_: nn.Module, args: Any, output: Any) -> None:
        caught.append(output[0] if isinstance(output, tuple) else output)
        raise _Reached

    with blocks(lm)[layer].register_forward_hook(catch), suppress(_Reached):
        lm.model(**inputs, use_cache=False)
    states = caught[0].flatten(0, 1)
    return states.index_select(0, inputs["input_ids"].new_tensor(where))


def steer(lm: LM, layer: int, shift: Tensor) -> None:
    """From now on, add `shift` to the block's output."""

    def add(_: nn.Module, args: Any, output: Any) -> Any:
        return (output[0] + shift, *output[1:]) if isinstance(output, tuple) else output + shift

    blocks(lm)[layer].register_forward_hook(add)
