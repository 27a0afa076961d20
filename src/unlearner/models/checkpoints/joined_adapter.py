"""Join the input's LoRA adapter and the new one into one adapter for the same base model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from peft.tuners import lora
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import pad

from unlearner.core.errors import InputError
from unlearner.models.architecture import blocks, expert_weights, text_config
from unlearner.models.checkpoints.input_adapter import (
    PREFIX,
    attach_without_weights,
    read_config,
    read_tensors,
)
from unlearner.models.checkpoints.loading import outline_of
from unlearner.models.checkpoints.source import ADAPTER_WEIGHTS, Source

# With any other setting, known today or not, the adapter may be more than scaled products B @ A.
_PLAIN_SETTINGS = {
    *("task_type", "auto_mapping", "peft_version", "base_model_name_or_path", "revision"),
    *("inference_mode", "r", "lora_alpha", "lora_dropout", "use_rslora", "fan_in_fan_out"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    *("rank_pattern", "alpha_pattern", "eva_config", "modules_to_save", "trainable_token_indices"),
}
_LEAVE_BASE_ALONE = (True, False, "gaussian", "eva", "orthogonal")


def require_joinable(source: Source, tokenizer: Any) -> None:
    if cause := _obstacle(source, tokenizer):
        raise InputError(
            f"{source.name} cannot be joined with a new LoRA adapter, since {cause}. "
            "Leave out --adapter to save merged weights."
        )


def save_joined(new: Any, source: Source, tokenizer: Any, folder: Path) -> None:
    """Concatenate the two adapters' factors. The product is then the sum of their products."""
    tensors = {name: tensor.float() for name, tensor in read_tensors(source).items()}
    earlier = _layers(attach_without_weights(outline_of(source.root), source, tokenizer))
    added = _layers(new)
    factors: dict[tuple[str, str], list[tuple[Tensor, Tensor]]] = {}
    for path, layer in earlier.items():
        a, b = names = _factor_names(path, layer)
        factors[names] = [(tensors[a] * layer.scaling["default"], tensors[b])]
    for path, layer in added.items():
        down, up = (side["default"].weight.detach().cpu() for side in (layer.lora_A, layer.lora_B))
        pair = (down * layer.scaling["default"], up)
        factors.setdefault(_factor_names(path, layer), []).append(pair)
    # One rank for all layers, since servers read no `rank_pattern`.
    rank = max(sum(len(down) for down, _ in pairs) for pairs in factors.values())
    for (a, b), pairs in factors.items():
        downs, ups = zip(*pairs, strict=True)
        spare = rank - sum(map(len, downs))
        tensors[a] = pad(torch.cat(downs), (0, 0, 0, spare))
        tensors[b] = pad(torch.cat(ups, dim=1), (0, spare))
    config = read_config(source)
    replace(
        new.peft_config["default"],
        r=rank,
        lora_alpha=rank,
        target_modules=sorted(path.removeprefix(PREFIX) for path in earlier | added),
        modules_to_save=config.modules_to_save,
        trainable_token_indices=config.trainable_token_indices,
        inference_mode=True,
    ).save_pretrained(str(folder))
    save_file(tensors, folder / ADAPTER_WEIGHTS, metadata={"format": "pt"})


def _obstacle(source: Source, tokenizer: Any) -> str | None:
    config, plain = read_config(source), LoraConfig().to_dict()
    if config.peft_type != "LORA":
        return "it is not a plain LoRA adapter"
    if source.folder == source.root.folder:
        return "it lies in its base model's folder, and would be loaded along with the base"
    if config.init_lora_weights in _LEAVE_BASE_ALONE:
        config.init_lora_weights = True
    for setting, value in config.to_dict().items():
        if setting not in _PLAIN_SETTINGS and value and value != plain.get(setting):
            return f"with {setting}={value!r} it is not a plain LoRA adapter"
    base = outline_of(source.root)
    if expert_weights(base):
        return "the new one changes fused experts"
    adapted = attach_without_weights(base, source, tokenizer)
    rows, base_rows = (text_config(model).vocab_size for model in (adapted, base))
    if rows not in (base_rows, max(base_rows, len(tokenizer))):
        return f"PEFT would not resize the base's vocabulary to its {rows} rows"
    factors = {name for item in _layers(adapted).items() for name in _factor_names(*item)}
    inside = blocks(adapted.get_base_model())
    block_paths = tuple(f"{path}." for path, module in adapted.named_modules() if module in inside)
    saved = read_tensors(source, values=False).keys()
    # Whole embeddings and heads are carried over as they are. The new adapter lies in the blocks.
    others = (factors - saved) | {name for name in saved - factors if name.startswith(block_paths)}
    return f"{min(others)} is not a plain LoRA factor" if others else None


def _layers(model: Any) -> dict[str, Any]:
    return {
        path: module for path, module in model.named_modules() if isinstance(module, lora.LoraLayer)
    }


def _factor_names(path: str, layer: Any) -> tuple[str, str]:
    if isinstance(layer, lora.Embedding):
        return f"{path}.lora_embedding_A", f"{path}.lora_embedding_B"
    return f"{path}.lora_A.weight", f"{path}.lora_B.weight"
