"""Add, merge and remove the LoRA adapter that is trained in place of a model's weights."""

from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers.pytorch_utils import Conv1D

from unlearner.models.architecture import inner_blocks, projections
from unlearner.models.fast.products import drop_copies, speed_up_adapter
from unlearner.models.lm import LM


def add_lora(lm: LM, rank: int, seed: int, matrices: dict[str, Any] | None = None) -> None:
    """Add an adapter to `matrices`, or by default to the MLPs of the inner blocks.

    PEFT edits the model in place, so `lm.model` then runs through the adapter.
    """
    matrices = matrices or projections(lm.model, inner_blocks(lm.model))
    experts = {name: w for name, w in matrices.items() if isinstance(w, torch.nn.Parameter)}
    # Each expert has its own factors, so the rank is divided among them.
    ranks = {name: max(rank // len(weight), 1) for name, weight in experts.items()}
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[name for name in matrices if name not in experts],
        target_parameters=list(experts) or None,
        rank_pattern=ranks,
        alpha_pattern={name: 2 * own for name, own in ranks.items()},
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in matrices.values()),
        task_type="CAUSAL_LM",
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        lm.adapter = get_peft_model(lm.model, config).eval()
    speed_up_adapter(lm.model)


def merge_adapter(lm: LM) -> None:
    """Fold any adapter into the weights, and freeze them, as saving and loading would."""
    if lm.adapter:
        lm.adapter.merge_and_unload()
        drop_copies(lm.model)
    lm.adapter = None
    lm.model.requires_grad_(False)


@torch.no_grad()
def scale_adapter(lm: LM, factor: float) -> None:
    """Multiply the adapter's weights, so that the factor is saved with them."""
    for name, weight in lm.model.named_parameters():
        if ".lora_B." in name:
            weight.mul_(factor)


def remove_adapter(lm: LM) -> None:
    """Discard the adapter without merging it."""
    lm.adapter.unload()
    lm.adapter = None


def trainable(lm: LM) -> dict[str, Any]:
    return {name: weight for name, weight in lm.model.named_parameters() if weight.requires_grad}


def copied(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}


@torch.no_grad()
def assign(weights: dict[str, Any], values: dict[str, Any]) -> None:
    for name, value in values.items():
        weights[name].copy_(value)
