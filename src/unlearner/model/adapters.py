"""Choose which weights train: all of them, or a LoRA adapter on the blocks' MLPs."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from transformers.pytorch_utils import Conv1D

from unlearner.model.lm import LM

_MLP_NAMES = ("mlp", "feed_forward", "ffn")


def blocks(lm: LM) -> nn.ModuleList:
    depth = lm.model.config.get_text_config().num_hidden_layers
    lists = (m for m in lm.model.get_decoder().modules() if isinstance(m, nn.ModuleList))
    return next(found for found in lists if len(found) == depth)


def mlp_projections(lm: LM, indices: Sequence[int]) -> dict[str, nn.Module]:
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
        found.update({names[module]: module for module in mlp or matrices.values()})
    return found


def inner_blocks(lm: LM) -> range:
    """All but the first and last block, whose changes reach every prompt alike."""
    depth = len(blocks(lm))
    return range(1, depth - 1) if depth > 3 else range(depth)


def add_lora(lm: LM, rank: int, seed: int) -> None:
    """PEFT edits the model in place, so `lm.model` now runs through the adapter."""
    targets = mlp_projections(lm, inner_blocks(lm))
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=list(targets),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in targets.values()),
        task_type="CAUSAL_LM",
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        lm.adapter = get_peft_model(lm.model, config).eval()


def trainable(lm: LM) -> dict[str, Any]:
    return {name: weight for name, weight in lm.model.named_parameters() if weight.requires_grad}
