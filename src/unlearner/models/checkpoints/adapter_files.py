"""Attach the user's PEFT adapter to its base model, and join it with a new one for saving."""

import copy
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import (
    LoraConfig,
    PeftConfig,
    PeftModel,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
from peft.tuners import lora
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import pad

from unlearner.core.errors import InputError, reporting_damage
from unlearner.core.wording import first_line
from unlearner.models.architecture import blocks, ends, expert_weights, is_multimodal, text_config
from unlearner.models.checkpoints.merging import merged_unchecked, require_mergeable
from unlearner.models.checkpoints.reading import UNREADABLE, check_headers, headers, outline_of
from unlearner.models.checkpoints.source import ADAPTER_WEIGHTS, Source

_PREFIX = "base_model.model."

# torch.compile, DDP, FSDP and activation checkpointing each add a part to the names.
_WRAPPERS = {"_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
# These initialisations change the base with data or random numbers, which loading cannot repeat.
_UNREPEATABLE = ("corda", "astra", "lora_ga", "pissa_niter")
# Other kinds compute from the base's values as they are set up, and are checked on loading.
_CHECKED_WITHOUT_WEIGHTS = ("LORA", "IA3")
# With any other setting, known today or not, the adapter may be more than scaled products B @ A.
_PLAIN_SETTINGS = {
    *("task_type", "auto_mapping", "peft_version", "base_model_name_or_path", "revision"),
    *("inference_mode", "r", "lora_alpha", "lora_dropout", "use_rslora", "fan_in_fan_out"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    *("rank_pattern", "alpha_pattern", "eva_config", "modules_to_save", "trainable_token_indices"),
}
_LEAVE_BASE_ALONE = (True, False, "gaussian", "eva", "orthogonal")


def _read_config(source: Source) -> Any:
    with reporting_damage(f"The adapter_config.json of {source.name}", "an adapter's settings"):
        config: Any = PeftConfig.from_pretrained(str(source.folder))
    if not config.peft_type:
        raise InputError(f"The adapter_config.json of {source.name} names no peft_type.")
    require_mergeable(config, source.name)
    if str(start := getattr(config, "init_lora_weights", "")).startswith(_UNREPEATABLE):
        raise InputError(
            f"{source.name} was initialised with {start}, which changed its base model in a way "
            "that cannot be repeated. Save it as a plain LoRA, with PEFT's "
            "path_initial_model_for_weight_conversion, or merged."
        )
    if getattr(config, "megatron_config", None):
        # PEFT would import whatever module the file names. No Megatron layer is built here.
        config.megatron_config = None
    config.inference_mode = True
    return config


def _read_tensors(source: Source, *, values: bool = True) -> dict[str, Tensor]:
    """The adapter's tensors, under the names that PEFT uses when nothing wraps the model."""
    source.fetch_own_weights()
    with reporting_damage(source.name, "weights"):
        saved = (load_file if values else headers)(source.folder / ADAPTER_WEIGHTS)
    originals: dict[str, str] = {}
    for name in saved:
        if (first := originals.setdefault(_plain_name(name), name)) != name:
            raise InputError(
                f"{source.name} holds both {first} and {name}. Save one adapter to a folder."
            )
    return {plain: saved[name] for plain, name in originals.items()}


def checked_outline(outline: Any, source: Source, tokenizer: Any) -> Any:
    """`outline` with any adapter merged, if the files' headers fit it.

    An adapter may have grown the vocabulary or the depth.
    """
    check_headers(source.root, outline)
    if not source.base:
        return outline
    config = _read_config(source)
    if config.peft_type in _CHECKED_WITHOUT_WEIGHTS:
        return merged_unchecked(_attach_without_weights(outline, source, tokenizer), source.name)
    _resize_vocabulary(outline, config, _read_tensors(source, values=False), tokenizer)
    return outline


def _attach_without_weights(outline: Any, source: Source, tokenizer: Any) -> Any:
    """`attach` from the settings and the tensors' shapes alone."""
    return attach(copy.deepcopy(outline), source, tokenizer, values=False)


def attach(model: Any, source: Source, tokenizer: Any, *, values: bool = True) -> Any:
    config, tensors = _read_config(source), _read_tensors(source, values=values)
    if config.peft_type == "LORA" and not values:
        config.init_lora_weights = True
    tensors = _in_the_language_tower(model, config, tensors)
    misfit = f"{source.name} does not fit its base model, {source.root.name}"
    try:
        # PEFT warns of what is dealt with here: tied weights, and tensors without a place.
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            _resize_vocabulary(model, config, tensors, tokenizer)
            adapted = PeftModel(model, config)
            outcome = set_peft_model_state_dict(adapted, tensors)
            missing = _missing_tensors(adapted, set(outcome.missing_keys))
    except KeyError as error:
        raise InputError(f"{misfit}: it lacks the tensor {error}.") from error
    except (*UNREADABLE, IndexError, ImportError, re.error) as error:
        # For tensors of the wrong shape, the first line says only that there are errors.
        cause = next(iter(re.findall(r"size mismatch.*", str(error))), first_line(error))
        raise InputError(f"{misfit}: {cause}") from error
    if unused := _unused(adapted, outcome.unexpected_keys):
        raise InputError(
            f"{misfit}: {len(unused)} of its tensors would go unused, such as {unused[0]}."
        )
    if missing:
        raise InputError(
            f"{source.name} lacks {len(missing)} of its tensors, such as {missing[0]}."
        )
    return adapted.eval()


def _in_the_language_tower(
    model: Any, config: Any, tensors: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Rename tensors that were trained on the language model alone, or on an older layout."""
    if not is_multimodal(model):
        return tensors
    paths = {module: path for path, module in model.named_modules()}
    tower = paths[model.get_decoder()]

    def moved(name: str) -> str:
        path = name.removeprefix(_PREFIX)
        if not path.startswith("language_model.") and not any(
            path.startswith(f"model.{part}.") for part, _ in model.get_decoder().named_children()
        ):
            return name
        return _PREFIX + re.sub(r"^model\b", tower, path.removeprefix("language_model."))

    renamed = {moved(name): tensor for name, tensor in tensors.items()}
    if renamed.keys() != tensors.keys() and config.peft_type == "LORA":
        # A short name such as q_proj would now match in the other towers too.
        targets = {n.removeprefix(_PREFIX).partition(".lora_")[0] for n in renamed if ".lora_" in n}
        config.target_modules = targets
        config.layers_to_transform = config.layers_pattern = None
    return renamed


def _plain_name(name: str) -> str:
    name = ".".join(part for part in name.split(".") if part not in _WRAPPERS)
    if name.startswith(_PREFIX) or not name.startswith("base_model."):
        name = _PREFIX + re.sub(r"^(base_model\.model\.)+", "", name)
    # A state dict taken straight from the model still holds the adapter's name.
    name = re.sub(r"(\.lora_(?:A|B|magnitude_vector))\.[^.]+(\.weight|\.bias)$", r"\1\2", name)
    return re.sub(r"(\.lora_embedding_[AB]|\.ia3_l)\.[^.]+$", r"\1", name)


def _unused(adapted: Any, unexpected: list[str]) -> list[str]:
    """With whole embeddings, PEFT writes second copies of some tensors that it does load."""
    copies = {
        name.replace(".default", "")
        for name in adapted.state_dict()
        if ".modules_to_save.default." in name or name.endswith(".trainable_tokens_delta.default")
    }
    return sorted(set(unexpected) - copies)


def _missing_tensors(adapted: Any, not_loaded: set[str]) -> list[str]:
    """The adapter's own tensors that the file gave under none of their names."""
    state = adapted.state_dict(keep_vars=True)
    own = get_peft_model_state_dict(adapted, state, save_embedding_layers=False)
    filled = {id(tensor) for name, tensor in state.items() if name not in not_loaded}
    unloaded = {id(state[name]) for name in not_loaded} - filled
    return sorted(name for name, tensor in own.items() if id(tensor) in unloaded)


@torch.no_grad()
def _resize_vocabulary(model: Any, config: Any, tensors: dict[str, Tensor], tokenizer: Any) -> None:
    """Resize to the vocabulary that the adapter was trained with, which may include padding."""
    paths = [f"{_PREFIX}{path}." for path, module in model.named_modules() if module in ends(model)]
    saved = [
        len(tensor)
        for name, tensor in tensors.items()
        if name.startswith(tuple(paths)) and name.endswith(".weight") and ".lora_" not in name
    ]
    before = len(model.get_input_embeddings().weight)
    token_indices = getattr(config, "trainable_token_indices", None)
    trains_tokens = config.peft_type == "TRAINABLE_TOKENS" or token_indices
    rows = max(saved, default=max(before, len(tokenizer)) if trains_tokens else before)
    if rows != before:
        model.resize_token_embeddings(rows, mean_resizing=False)
        # New rows that the adapter does not fill are then noticed, and do not stay random.
        for end in ends(model):
            end.weight[before:] = torch.nan


def save_joined(new: Any, source: Source, tokenizer: Any, folder: Path) -> None:
    """Concatenate the two adapters' factors. The product is then the sum of their products."""
    tensors = {name: tensor.float() for name, tensor in _read_tensors(source).items()}
    earlier = _layers(_attach_without_weights(outline_of(source.root), source, tokenizer))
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
    config = _read_config(source)
    replace(
        new.peft_config["default"],
        r=rank,
        lora_alpha=rank,
        target_modules=sorted(path.removeprefix(_PREFIX) for path in earlier | added),
        modules_to_save=config.modules_to_save,
        trainable_token_indices=config.trainable_token_indices,
        inference_mode=True,
    ).save_pretrained(str(folder))
    save_file(tensors, folder / ADAPTER_WEIGHTS, metadata={"format": "pt"})


def why_unjoinable(source: Source, tokenizer: Any) -> str | None:
    """What stops `save_joined` from working on this adapter, or None."""
    config, plain = _read_config(source), LoraConfig().to_dict()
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
    adapted = _attach_without_weights(base, source, tokenizer)
    rows, base_rows = (text_config(model).vocab_size for model in (adapted, base))
    if rows not in (base_rows, max(base_rows, len(tokenizer))):
        return f"PEFT would not resize the base's vocabulary to its {rows} rows"
    factors = {name for item in _layers(adapted).items() for name in _factor_names(*item)}
    inside = blocks(adapted.get_base_model())
    block_paths = tuple(f"{path}." for path, module in adapted.named_modules() if module in inside)
    saved = _read_tensors(source, values=False).keys()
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
