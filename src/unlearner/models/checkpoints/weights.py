"""Read a full model's weights, and refuse files that do not match its settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from transformers import AutoModelForCausalLM, PreTrainedModel

from unlearner.core.errors import InputError
from unlearner.models.checkpoints.source import Source, read_json

UNREADABLE = (OSError, ValueError, RuntimeError, KeyError, TypeError, SafetensorError)
SAFE_LOADING = {
    "dtype": torch.float32,
    "use_safetensors": True,
    "trust_remote_code": False,
    "output_loading_info": True,
}

# Older versions of Transformers saved these constants among the weights.
_CONSTANTS = ("inv_freq", "masked_bias", "causal_mask", "attn.bias", "attention.bias")


def gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise InputError(f"{what} cannot be read: {gist(error)}") from error


def headers(file: Path) -> dict[str, torch.Tensor]:
    """The file's tensors, with their shapes and no values."""
    with safe_open(file, "pt") as tensors:
        shapes = {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118
    return {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}


def check_headers(source: Source, outline: Any) -> None:
    """Weights that are yet to be downloaded are checked when they are read."""
    with reading(f"The weights of {source.name}"):
        files = _weight_files(source.folder)
        if not all(file.exists() for file in files):
            return
        tensors = {name: tensor for file in files for name, tensor in headers(file).items()}
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        if shapes == {name: weight.shape for name, weight in outline.named_parameters()}:
            return
        # Transformers renames and fuses some tensors, so only a rehearsal of its loading can tell.
        model, outcome = type(outline).from_pretrained(
            None,
            config=outline.config,
            state_dict=tensors,
            device_map="meta",
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    _require_match(source, model, outcome)


def read_weights(source: Source, **options: Any) -> Any:
    with reading(f"The weights of {source.name}"), _without_adapter(source.folder) as folder:
        model, outcome = AutoModelForCausalLM.from_pretrained(folder, **SAFE_LOADING, **options)
    _require_match(source, model, outcome)
    return model


def _weight_files(folder: Path) -> list[Path]:
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists() or not index.exists():
        return [single]
    return [folder / name for name in set(dict(read_json(index)["weight_map"]).values())]


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """Transformers applies any adapter that lies beside the weights, and has no switch for it."""
    if not (folder / "adapter_config.json").exists():
        yield folder
        return
    with TemporaryDirectory() as links:
        for path in folder.iterdir():
            if not path.name.startswith("adapter_"):
                Path(links, path.name).symlink_to(path)
        yield Path(links)


def _require_match(source: Source, model: Any, outcome: dict[str, Any]) -> None:
    unexpected = sorted(outcome["unexpected_keys"])
    # Transformers fills missing weights at random, which would pass for forgetting.
    if missing := sorted(outcome["missing_keys"]):
        instead = f" It has others, such as {unexpected[0]}." if unexpected else ""
        raise InputError(
            f"{source.name} lacks {len(missing)} of its weights, such as {missing[0]}.{instead}"
        )
    if mismatched := outcome["mismatched_keys"]:
        name, saved, wanted = min(mismatched)
        raise InputError(
            f"{source.name} holds {name} with the shape {tuple(saved)}, "
            f"but its config.json makes it {tuple(wanted)}."
        )
    if unused := [name for name in unexpected if _would_shape_text(model, name)]:
        raise InputError(
            f"{source.name} holds {len(unused)} weights that its config.json has no place for, "
            f"such as {unused[0]}. Without them it would be another model."
        )


def _would_shape_text(model: Any, name: str) -> bool:
    """A value head or a vision tower lies beside the language model's layers, and not in them."""
    layers = tuple(
        f"{path}."
        for path, module in model.named_modules()
        if not isinstance(module, PreTrainedModel)
    )
    is_inside = name.startswith(layers) or f"{model.base_model_prefix}.{name}".startswith(layers)
    return (is_inside or ".lora_" in name) and not name.endswith(_CONSTANTS)
