"""Save an ordinary Hugging Face folder that does not reveal what was forgotten."""

import copy
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model
from safetensors.torch import load_file, save_file

from unlearner.core.companions import is_companion
from unlearner.core.errors import InputError, RunError
from unlearner.core.files import replacing
from unlearner.models.architecture import ends
from unlearner.models.checkpoints.adapter_files import checked_outline, save_joined, why_unjoinable
from unlearner.models.checkpoints.loading import Checkpoint
from unlearner.models.checkpoints.reading import (
    INDEX,
    copy_tokenizer,
    headers,
    outline_of,
    quantisation,
    stored_tensors,
    weight_files,
)
from unlearner.models.checkpoints.source import ADAPTER_WEIGHTS, Source, locate, read_json
from unlearner.models.devices import return_freed_memory
from unlearner.models.distributed import on_leaders_cpu
from unlearner.models.lm import LM
from unlearner.models.precision import held_in, rounded_without_bias

_LARGEST_FILE = "2GB"
"""`_match_input` reads one whole file at a time, so this bounds its memory."""
_CARD = """---
library_name: {library}
{base}---

A language model modified with unlearner. The original model's licence applies.
"""


def require_adapter_output(original: Checkpoint) -> None:
    """Refuse `--adapter` if the result could not name its base, or include an input adapter."""
    if original.source is None:
        raise InputError("To save an adapter, give the model as a Hugging Face id or a folder.")
    if original.source.base and original.hardware.four_bit:
        raise InputError(f"{original.name} is an adapter. --four-bit needs it merged first.")
    if original.source.base and (cause := why_unjoinable(original.source, original.tokenizer)):
        raise InputError(
            f"{original.name} cannot be joined with a new LoRA adapter, since {cause}. "
            "Leave out --adapter to save merged weights."
        )


def save(
    lm: LM,
    original: Checkpoint,
    folder: Path,
    *,
    as_adapter: bool,
    dtype: str = "same",
    names_base: bool = True,
) -> None:
    """Write the changed model, and check that it would load.

    Args:
        lm: The changed model. It cannot be used after saving.
        original: What it was loaded from.
        folder: It must not exist yet.
        as_adapter: Whether to save the adapter alone, and not the merged weights.
        dtype: `same` is the precision that the original is stored in or, for an adapter, float32.
        names_base: Whether an adapter's settings record where its base model is.
    """
    forced = None if dtype == "same" else getattr(torch, dtype)
    weights = dict(lm.model.named_parameters()) if lm.budget.sharded else {}
    changed = {name: w for name, w in weights.items() if w.requires_grad or ".lora_" in name}
    changed = on_leaders_cpu(changed, lm.ranks)

    def write() -> None:
        model, adapter = _rebuilt(lm, original, changed) if weights else (lm.model, lm.adapter)
        if as_adapter and original.source:
            _save_adapter(adapter, original.source, original.tokenizer, folder, forced)
        else:
            if forced and forced != held_in(model):
                model.cpu().float()
            model = adapter.merge_and_unload() if adapter else model
            model.save_pretrained(folder, state_dict=_on_cpu(model), max_shard_size=_LARGEST_FILE)
            # The file is now mapped and rewritten, which cannot reuse the memory of training.
            return_freed_memory()
            _match_input(folder, model, original, forced, stochastic=not adapter)
        _write_tokenizer_and_card(original, folder, as_adapter=as_adapter)
        _require_loadable(folder, lm.tokenizer)
        if not names_base:
            settings = read_json(folder / "adapter_config.json") | {"base_model_name_or_path": None}
            (folder / "adapter_config.json").write_text(json.dumps(settings, indent=2), "utf-8")

    lm.ranks.on_leader(write)


def _on_cpu(model: Any) -> dict[str, torch.Tensor]:
    """The state dict on the CPU, in which tied weights are still one tensor."""
    weights = model.state_dict(keep_vars=True)
    moved = {weight: weight.detach().cpu() for weight in dict.fromkeys(weights.values())}
    return {name: moved[weight] for name, weight in weights.items()}


@torch.no_grad()
def _rebuilt(lm: LM, original: Checkpoint, changed: dict[str, torch.Tensor]) -> tuple[Any, Any]:
    """Rebuild a sharded model and its adapter in this process."""
    model = original.merged()
    adapter = lm.adapter and get_peft_model(model, lm.adapter.peft_config["default"])
    while changed:
        name, weight = changed.popitem()
        model.get_parameter(name).copy_(weight)
    return model, adapter


def _require_loadable(folder: Path, tokenizer: Any) -> None:
    """Check the saved files' headers, because a run without an audit never loads them."""
    try:
        source = locate(folder)
        checked_outline(outline_of(source.root), source, tokenizer)
    except InputError as error:
        raise RunError(f"The new model would not load as it was saved. {error}") from error


def _write_tokenizer_and_card(original: Checkpoint, folder: Path, *, as_adapter: bool) -> None:
    source = original.source
    if source:
        copy_tokenizer(source, folder)
        # Nothing else is copied: a trainer's folder can hold its data and its logs.
        for path in (*source.root.folder.iterdir(), *source.folder.iterdir()):
            if is_companion(path.name) and path.is_file():
                shutil.copyfile(path, folder / path.name)
    else:
        original.tokenizer.save_pretrained(folder)
    # A local path is left out: people name folders after what is in them.
    base = f"base_model: {source.root.name}\n" if source and source.root.revision else ""
    card = _CARD.format(library="peft" if as_adapter else "transformers", base=base)
    (folder / "README.md").write_text(card, encoding="utf-8")


def _save_adapter(
    model: Any, source: Source, tokenizer: Any, folder: Path, dtype: torch.dtype | None
) -> None:
    config = model.peft_config["default"]
    config.base_model_name_or_path, config.revision = source.root.name, source.root.revision
    if source.base:
        save_joined(model, source, tokenizer, folder)
    else:
        model.save_pretrained(str(folder), save_embedding_layers=False)
    if dtype:
        file = folder / ADAPTER_WEIGHTS
        tensors = {name: tensor.to(dtype, copy=True) for name, tensor in load_file(file).items()}
        save_file(tensors, file, metadata={"format": "pt"})


def _match_input(
    folder: Path, model: Any, original: Checkpoint, forced: torch.dtype | None, *, stochastic: bool
) -> None:
    """Rewrite the saved weights, one file at a time, to match the input's files.

    Args:
        folder: Where the model was saved.
        model: The model that was saved.
        original: What it was loaded from.
        forced: A type for every tensor, or None for the types that the input's tensors have.
        stochastic: Whether to round to bfloat16 stochastically, so that small changes survive.
    """
    source, usual = original.source and original.source.root, forced or original.precision
    stored = headers(*weight_files(source.folder)) if source and not quantisation(source) else {}
    files = sorted(weight_files(folder))

    def as_stored(name: str) -> str:
        bare = name.removeprefix(f"{model.base_model_prefix}.")
        return bare if name not in stored and bare in stored else name

    def converted(name: str, tensor: torch.Tensor) -> torch.Tensor:
        dtype = stored[name].dtype if name in stored and not forced else usual
        if stochastic and (tensor.dtype, dtype) == (torch.float32, torch.bfloat16):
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
    tensors = stored_tensors(source)
    return {name: tensors[name] for name in stored - written} | shared


def _with_dtype(config: Any, dtype: torch.dtype) -> Any:
    config.dtype = dtype
    for part in filter(None, (getattr(config, name, None) for name in config.sub_configs)):
        _with_dtype(part, dtype)
    return config
