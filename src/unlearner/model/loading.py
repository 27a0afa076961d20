"""Load a model in float32, without running its own code or touching the caller's copy."""

import copy
import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from unlearner.data.errors import InputError
from unlearner.model.devices import choose_device, require_memory
from unlearner.model.encoding import Encoder
from unlearner.model.lm import LM, context_length
from unlearner.model.packing import PACK_TOKENS
from unlearner.model.source import Source, locate, read_json

ModelLike = str | Path | tuple[Any, Any]
"""A hub id, a folder, or a loaded `(model, tokenizer)` pair."""

_UNREADABLE = (OSError, ValueError, RuntimeError, KeyError, TypeError, SafetensorError)


@dataclass(frozen=True)
class Checkpoint:
    """A model that has passed every check possible without loading its weights."""

    source: Source | None
    """None for a model that the caller has already loaded."""
    tokenizer: Any
    device: torch.device
    outline: Any
    """The caller's model, or else the architecture with no weights in it."""

    @property
    def name(self) -> str:
        return self.source.name if self.source else ""

    @property
    def folders(self) -> list[Path]:
        return [self.source.folder, self.source.root.folder] if self.source else []

    @property
    def depth(self) -> int:
        return self.outline.config.get_text_config().num_hidden_layers

    @property
    def context_length(self) -> int:
        return context_length(self.outline)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.tokenizer)

    def digest(self) -> str:
        """Changes whenever the weights, their settings or the tokenizer do."""
        state = hashlib.sha256()
        if self.source is None:
            for weight in self.outline.state_dict().values():
                state.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        for source in filter(None, (self.source, self.source and self.source.base)):
            state.update(source.digest().encode())
        return state.hexdigest()

    def require_memory(self, copies: int = 1, *, training: bool = True) -> None:
        """`copies` counts the weights, and any gradients and optimiser state of their size."""
        config = self.outline.config.get_text_config()
        needed = 4 * copies * sum(weight.numel() for weight in self.outline.parameters())
        if training:
            # A token's activations take about 24 numbers for each unit of each block.
            units = getattr(config, "hidden_size", 0) * getattr(config, "num_hidden_layers", 0)
            needed += 4 * PACK_TOKENS * (24 * units + 3 * config.vocab_size)
        require_memory(self.name or "The model", needed, self.device)

    def load(self) -> LM:
        """Any adapter is merged in. Float32 keeps small updates from being rounded away."""
        if self.source is None:
            model = copy.deepcopy(self.outline).float()
        else:
            self.source.fetch_weights()
            model = _read_weights(self.source)
        if isinstance(model, PeftModel):
            if model.active_peft_config.is_prompt_learning:
                raise InputError("A prompt-tuning adapter has no weights to merge into the model.")
            model = model.merge_and_unload()
        return LM(model.to(self.device).requires_grad_(False), self.tokenizer)


def open_checkpoint(
    model: ModelLike, device: str | None = None, revision: str | None = None
) -> Checkpoint:
    place = choose_device(device)
    if isinstance(model, tuple) and len(model) == 2:
        return Checkpoint(None, _require_offsets(model[1]), place, model[0])
    if not isinstance(model, str | Path):
        raise InputError(
            "`model` must be a Hugging Face id, a folder or a (model, tokenizer) pair."
        )
    source = locate(model, revision)
    outline = _outline(source.root)
    return Checkpoint(source, _read_tokenizer(source), place, outline)


def _outline(source: Source) -> Any:
    settings = read_json(source.folder / "config.json")
    if settings.get("quantization_config"):
        raise InputError(f"{source.name} is quantised. Give the model that it was made from.")
    try:
        config = AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
        with torch.device("meta"):
            outline = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    except _UNREADABLE as error:
        if "auto_map" in settings:
            raise InputError(
                f"{source.name} needs to run its own code, which is refused."
            ) from error
        outline = None
    # Transformers will put a causal head on BERT, whose weights were never trained for one.
    masked = any(name.endswith("ForMaskedLM") for name in settings.get("architectures") or [])
    if outline is None or masked or getattr(config, "is_encoder_decoder", False):
        raise InputError(
            f"{source.name} is not a causal language model that Transformers can build "
            f"(its type is {settings.get('model_type')!r})."
        )
    return outline


def _read_tokenizer(source: Source) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(source.tokenizer_folder, trust_remote_code=False)
    except _UNREADABLE as error:
        raise InputError(
            f"The tokenizer of {source.name} cannot be read: {_gist(error)}"
        ) from error
    if not tokenizer.decode(tokenizer("text")["input_ids"], skip_special_tokens=True):
        raise InputError(f"{source.name} has no tokenizer files. Save the tokenizer beside it.")
    return _require_offsets(tokenizer)


def _require_offsets(tokenizer: Any) -> Any:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError("The model needs a fast tokenizer (a tokenizer.json file).")
    return tokenizer


def _read_weights(source: Source) -> Any:
    try:
        model, outcome = AutoModelForCausalLM.from_pretrained(
            source.root.folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if source.base:
            model = PeftModel.from_pretrained(model, str(source.folder), torch_device="cpu")
    except _UNREADABLE as error:
        raise InputError(f"The weights of {source.name} cannot be read: {_gist(error)}") from error
    # Transformers fills missing weights at random, which would pass for forgetting.
    if missing := sorted(outcome["missing_keys"]):
        raise InputError(
            f"{source.name} lacks {len(missing)} of its weights, such as {missing[0]}."
        )
    return model


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
