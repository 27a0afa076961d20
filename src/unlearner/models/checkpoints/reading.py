"""Read a model's architecture, weights and tokenizer, and refuse files that do not fit together."""

import filecmp
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MULTIMODAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMultimodalLM,
    AutoTokenizer,
    FineGrainedFP8Config,
    Mxfp4Config,
    PreTrainedModel,
)

from unlearner.core.errors import InputError, reporting_damage, require_extra
from unlearner.core.hardware import DTYPES
from unlearner.models.checkpoints.source import Source, read_json

UNREADABLE = (OSError, ValueError, RuntimeError, KeyError, TypeError, SafetensorError)
SAFE_LOADING = {
    "dtype": torch.float32,
    "use_safetensors": True,
    "trust_remote_code": False,
    "output_loading_info": True,
}
INDEX = "model.safetensors.index.json"
_BITSANDBYTES = "bitsandbytes"

_OTHER_HEADS = ("ForMaskedLM", "ForSequenceClassification", "ForTokenClassification")
_UNDONE_ON_LOADING = {"fp8": FineGrainedFP8Config, "mxfp4": Mxfp4Config}
_HALF_TYPES = {"BF16": torch.bfloat16, "F16": torch.float16}
# Older versions of Transformers saved these constants among the weights.
_CONSTANTS = ("inv_freq", "masked_bias", "causal_mask", "attn.bias", "attention.bias")
_TEMPLATE = "chat_template.jinja"
_NAMED_TEMPLATES = "additional_chat_templates"
_TOKENIZER_FILES = (
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    f"{_NAMED_TEMPLATES}/*.jinja",
    "*.model",
    "*.tiktoken",
)


def headers(*files: Path) -> dict[str, torch.Tensor]:
    """The files' tensors, with their shapes, their precision and no values."""
    tensors = {}
    for file in files:
        with safe_open(file, "pt") as opened:
            for name in opened.keys():  # noqa: SIM118
                part = opened.get_slice(name)
                dtype = _HALF_TYPES.get(part.get_dtype(), torch.float32)
                tensors[name] = torch.empty(part.get_shape(), dtype=dtype, device="meta")
    return tensors


def stored_tensors(source: Source) -> dict[str, torch.Tensor]:
    """A full model's tensors. The files are mapped, so values are read only when they are used."""
    with reporting_damage(source.name, "weights"):
        files = weight_files(source.folder)
        return {name: tensor for file in files for name, tensor in load_file(file).items()}


def precision_of(source: Source) -> torch.dtype:
    """The type of most weights. If they are quantised or not downloaded, the declared type."""
    files = weight_files(source.folder)
    if not quantisation(source) and all(file.exists() for file in files):
        sizes: Counter[torch.dtype] = Counter()
        for tensor in headers(*files).values():
            sizes[tensor.dtype] += tensor.numel()
        return max(sizes, key=sizes.__getitem__)
    settings = read_json(source.folder / "config.json")
    settings = (settings.get("text_config") or {}) | settings
    declared = str(settings.get("dtype") or settings.get("torch_dtype"))
    usual = torch.bfloat16 if quantisation(source) else torch.float32
    return getattr(torch, declared) if declared in DTYPES[1:] else usual


def _builder(config: Any) -> Any:
    """The class that builds the whole model. For some, the causal one would drop all but text."""
    whole = MODEL_FOR_MULTIMODAL_LM_MAPPING.get(type(config), None)
    if whole and config.get_text_config() is not config:
        causal = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
        if not causal or causal.__name__ not in (config.architectures or ()):
            return AutoModelForMultimodalLM
    return AutoModelForCausalLM


def empty_model(config: Any, **options: Any) -> Any:
    with torch.device("meta"):
        return _builder(config).from_config(config, trust_remote_code=False, **options)


def outline_of(source: Source) -> Any:
    """A full model's architecture, with no weights in it."""
    settings = read_json(source.folder / "config.json")
    try:
        config = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
        vars(config).pop("quantization_config", None)
        outline = empty_model(config)
    except UNREADABLE as error:
        if "auto_map" in settings:
            raise InputError(
                f"{source.name} needs to run its own code, which is refused."
            ) from error
        outline = None
    # Transformers will put a causal head on BERT or a reward model, neither trained for one.
    has_other_head = any(n.endswith(_OTHER_HEADS) for n in settings.get("architectures") or [])
    if outline is None or has_other_head or getattr(config, "is_encoder_decoder", False):
        raise InputError(
            f"{source.name} is not a causal language model that Transformers can build "
            f"(its type is {settings.get('model_type')!r})."
        )
    return outline


def check_headers(source: Source, outline: Any) -> None:
    """Refuse files whose tensors do not fit the outline. Absent files are checked on loading."""
    with reporting_damage(source.name, "weights"):
        files = weight_files(source.folder)
        if quantisation(source) or not all(file.exists() for file in files):
            return
        tensors = {name: tensor.float() for name, tensor in headers(*files).items()}
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        if shapes == {name: weight.shape for name, weight in outline.named_parameters()}:
            return
        # Transformers renames and fuses some tensors, so only a trial load can tell.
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


def spare_tensors(source: Source, outline: Any) -> list[str]:
    """The tensors of parts that the architecture lacks, such as a multi-token prediction head."""
    files = [file for file in weight_files(source.folder) if file.exists()]
    known = {part for name in outline.state_dict() for part in name.split(".")}
    return sorted(name for name in headers(*files) if name.partition(".")[0] not in known)


def read_weights(source: Source, **options: Any) -> Any:
    with reporting_damage(source.name, "weights"), _without_adapter(source.folder) as folder:
        kind = _builder(AutoConfig.from_pretrained(folder, trust_remote_code=False))
        options, method = SAFE_LOADING | options, quantisation(source)
        if method == _BITSANDBYTES:
            options["device_map"] = {"": "cpu"}
        elif method:
            options["quantization_config"] = _UNDONE_ON_LOADING[method](dequantize=True)
        model, outcome = kind.from_pretrained(folder, **options)
        _require_match(source, model, outcome)
        if method == _BITSANDBYTES:
            model.dequantize()
            # Transformers removes every other mark of quantisation, but PEFT reads these.
            model.is_loaded_in_4bit = model.is_loaded_in_8bit = False
        return model.to(options["dtype"]) if method else model


def weight_files(folder: Path) -> list[Path]:
    single, index = folder / "model.safetensors", folder / INDEX
    if single.exists() or not index.exists():
        return [single]
    return [folder / name for name in set(dict(read_json(index)["weight_map"]).values())]


def quantisation(source: Source) -> str:
    """The method's name; empty for plain weights."""
    settings = read_json(source.folder / "config.json")
    if not (own := settings.get("quantization_config")):
        return ""
    own = own if isinstance(own, dict) else {}
    is_bitsandbytes = own.get("load_in_4bit") or own.get("load_in_8bit")
    return _BITSANDBYTES if is_bitsandbytes else str(own.get("quant_method", "an unnamed method"))


def require_dequantisable(source: Source, *, four_bit: bool) -> None:
    """Refuse quantised weights that cannot be undone, or that would be quantised a second time."""
    name, method = source.root.name, quantisation(source.root)
    how = ", with --base" if source.base else ""
    instead = f"Give the model that it was made from{how}"
    if method and four_bit:
        raise InputError(f"{name} is quantised already, so --four-bit cannot apply. {instead}.")
    if method == _BITSANDBYTES:
        try:
            require_extra(_BITSANDBYTES, "four-bit", f"{name} is quantised, and")
        except InputError as error:
            raise InputError(f"{error} Or: {instead}.") from error
    elif method and method not in _UNDONE_ON_LOADING:
        raise InputError(
            f"{name} is quantised with {method}, which Transformers cannot undo. "
            f"{instead}. To audit it as it is, serve it and give its URL."
        )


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
    if unused := [name for name in unexpected if _is_in_the_language_model(model, name)]:
        raise InputError(
            f"{source.name} holds {len(unused)} weights that its config.json has no place for, "
            f"such as {unused[0]}. Without them it would be another model."
        )


def _is_in_the_language_model(model: Any, name: str) -> bool:
    """A value head or a vision tower lies beside the language model's layers, and not in them."""
    layers = tuple(
        f"{path}."
        for path, module in model.named_modules()
        if not isinstance(module, PreTrainedModel)
    )
    is_inside = name.startswith(layers) or f"{model.base_model_prefix}.{name}".startswith(layers)
    return (is_inside or ".lora_" in name) and not name.endswith(_CONSTANTS)


def read_tokenizer(source: Source) -> Any:
    own, used = source.folder / "tokenizer.json", source.tokenizer_folder / "tokenizer.json"
    if own.exists() and not (used.exists() and filecmp.cmp(own, used)):
        raise InputError(
            f"{source.name} has a tokenizer.json of its own, but no tokenizer_config.json. "
            "Save the whole tokenizer beside it."
        )
    with reporting_damage(source.name, "a tokenizer"):
        tokenizer = AutoTokenizer.from_pretrained(source.tokenizer_folder, trust_remote_code=False)
        if template := _adapters_own_template(source):
            tokenizer.chat_template = template.read_text(encoding="utf-8")
    if not tokenizer.decode(tokenizer("text")["input_ids"], skip_special_tokens=True):
        raise InputError(f"{source.name} has no tokenizer files. Save the tokenizer beside it.")
    return require_offsets(tokenizer)


def require_offsets(tokenizer: Any) -> Any:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError("The model needs a fast tokenizer (a tokenizer.json file).")
    return tokenizer


def require_embeddings(source: Source, tokenizer: Any, outline: Any) -> None:
    """Refuse a token that is used but has no embedding. Unused ones, such as padding, are fine."""
    rows = len(outline.get_input_embeddings().weight)
    framing = f"{tokenizer.chat_template} {tokenizer.bos_token} {tokenizer.eos_token}"
    for index, token in sorted(tokenizer.added_tokens_decoder.items()):
        if index >= rows and (token.content in framing or (source.base and not token.special)):
            raise InputError(
                f"{source.name} has no embedding for its token {token.content!r}. Save it with "
                "its resized embeddings (for an adapter, save_embedding_layers=True)."
            )


def copy_tokenizer(source: Source, folder: Path) -> None:
    for pattern in _TOKENIZER_FILES:
        for path in filter(Path.is_file, source.tokenizer_folder.glob(pattern)):
            target = folder / path.relative_to(source.tokenizer_folder)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
    if template := _adapters_own_template(source):
        shutil.copyfile(template, folder / _TEMPLATE)


def _adapters_own_template(source: Source) -> Path | None:
    """An adapter may bring a chat template, and leave the rest of the tokenizer to its base."""
    path = source.folder / _TEMPLATE
    return path if source.tokenizer_folder != source.folder and path.exists() else None
