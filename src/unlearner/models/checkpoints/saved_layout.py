"""Give the saved tensors the same names and precision as the input's, and add any missing."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from unlearner.core.files import replacing
from unlearner.models.architecture import ends
from unlearner.models.checkpoints.source import Source, read_json
from unlearner.models.checkpoints.weights import (
    INDEX,
    headers,
    quantisation,
    read_tensor,
    weight_files,
)
from unlearner.models.precision import rounded_without_bias


def match_input(
    folder: Path,
    model: Any,
    source: Source | None,
    usual: torch.dtype,
    *,
    is_forced: bool,
    has_small_changes: bool,
) -> None:
    """Rewrite the saved weights, one file at a time, to match the input's files.

    Args:
        folder: Where the model was saved.
        model: The model that was saved.
        source: The input's files, or None for a model that was passed in memory.
        usual: The type for tensors that the input lacks.
        is_forced: Whether every tensor gets the type `usual`.
        has_small_changes: Whether to round to bfloat16 stochastically, so that they survive.
    """
    stored = headers(*weight_files(source.folder)) if source and not quantisation(source) else {}
    files = sorted(weight_files(folder))

    def as_stored(name: str) -> str:
        bare = name.removeprefix(f"{model.base_model_prefix}.")
        return bare if name not in stored and bare in stored else name

    def converted(name: str, tensor: torch.Tensor) -> torch.Tensor:
        dtype = stored[name].dtype if name in stored and not is_forced else usual
        if has_small_changes and (tensor.dtype, dtype) == (torch.float32, torch.bfloat16):
            return rounded_without_bias(tensor)
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    written = set(map(as_stored, headers(*files)))
    places: dict[str, str] = {}
    size = 0
    for file in files:
        tensors = {as_stored(name): tensor for name, tensor in load_file(file).items()}
        if source and file == files[-1]:
            tensors |= _tensors_not_loaded(model, source, set(stored), written)
        tensors = {name: converted(name, tensor) for name, tensor in tensors.items()}
        places |= dict.fromkeys(tensors, file.name)
        size += sum(tensor.nbytes for tensor in tensors.values())
        with replacing(file) as draft:
            save_file(tensors, draft, metadata={"format": "pt"})
            del tensors
    if (folder / INDEX).exists():
        index = read_json(folder / INDEX)
        index["weight_map"], index["metadata"]["total_size"] = places, size
        (folder / INDEX).write_text(json.dumps(index, indent=2), encoding="utf-8")
    _with_dtype(copy.deepcopy(model.config), usual).save_pretrained(folder)


def _tensors_not_loaded(
    model: Any, source: Source, stored: set[str], written: set[str]
) -> dict[str, torch.Tensor]:
    """The input's tensors that Transformers does not save, such as an extra prediction head."""
    shared = {
        name: module.weight.detach().to("cpu", copy=True)
        for path, module in model.named_modules()
        if module in ends(model)
        for name in stored - written
        if f".{name}".endswith(f".{path}.weight")
    }
    if any("lm_head" not in name for name in written - stored):
        # Tensors were renamed, so those under the old names would be the model that still knows.
        return shared
    tensors = {
        name: read_tensor(file, name)
        for file in weight_files(source.folder)
        for name in headers(file).keys() - written
        if name in stored
    }
    return tensors | shared


def _with_dtype(config: Any, dtype: torch.dtype) -> Any:
    config.dtype = dtype
    for part in filter(None, (getattr(config, name, None) for name in config.sub_configs)):
        _with_dtype(part, dtype)
    return config
