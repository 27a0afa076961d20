"""Give the saved weights the names, the precision and the companions that the input's had."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from unlearner.core.files import replacing
from unlearner.models.architecture import ends
from unlearner.models.checkpoints.source import Source, read_json
from unlearner.models.checkpoints.weights import INDEX, headers, quantisation, weight_files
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
    """One file at a time. A tensor that the input lacks, or with `is_forced` any, gets `usual`."""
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
    """What Transformers has no place for, such as a head that predicts further tokens."""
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
    tensors: dict[str, torch.Tensor] = {}
    for file in weight_files(source.folder):
        with safe_open(file, "pt") as opened:
            names = (stored - written).intersection(opened.keys())
            tensors |= {name: opened.get_tensor(name) for name in names}
    return tensors | shared


def _with_dtype(config: Any, dtype: torch.dtype) -> Any:
    config.dtype = dtype
    for part in filter(None, (getattr(config, name, None) for name in config.sub_configs)):
        _with_dtype(part, dtype)
    return config
