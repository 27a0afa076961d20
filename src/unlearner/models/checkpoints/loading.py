"""Open, check and load a model, without running its own code or touching the caller's copy."""

import copy
import hashlib
import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity
from transformers import BitsAndBytesConfig

from unlearner.core.errors import InputError, require_extra
from unlearner.core.hardware import Hardware
from unlearner.models.architecture import blocks, context_length
from unlearner.models.budget import Budget, MemoryNeeds, fit
from unlearner.models.checkpoints.adapter_files import attach, checked_outline
from unlearner.models.checkpoints.merging import adapter_state, independent_copy, merged, unwrapped
from unlearner.models.checkpoints.reading import (
    empty_model,
    outline_of,
    precision_of,
    quantisation,
    read_tokenizer,
    read_weights,
    require_dequantisable,
    require_embeddings,
    require_offsets,
    stored_tensors,
)
from unlearner.models.checkpoints.source import Source, locate, read_json
from unlearner.models.devices import choose_device, free_bytes
from unlearner.models.distributed import Ranks, join, shard
from unlearner.models.encoding import Encoder
from unlearner.models.fast.abilities import Abilities
from unlearner.models.lm import LM
from unlearner.models.precision import HALF, compute_in, held_in, narrow

ModelLike = str | Path | tuple[Any, Any]
"""A hub id, a folder, or a loaded `(model, tokenizer)` pair."""

_IN_MEMORY = "The model"
_CPU = torch.device("cpu")
_LEAST_SIMILARITY = 0.7
"""The cosine of two matrices. It is over 0.95 after fine-tuning, and about 0 if unrelated."""
_COMPARED_MATRICES = 8
"""About this many matrices are compared with a base's, spread over the blocks."""


@dataclass(frozen=True)
class Checkpoint:
    """A model that has passed every check possible without loading its weights."""

    source: Source | None
    """None for a model that the caller has already loaded."""
    tokenizer: Any
    device: torch.device
    outline: Any
    """The caller's model, or else the architecture, with any adapter merged and no weights."""
    hardware: Hardware = field(default_factory=Hardware)
    ranks: Ranks = field(default_factory=Ranks)
    _abilities: dict[bool, Abilities] = field(default_factory=dict, init=False, compare=False)
    """Sharded and not. An audit loads the same weights many times, and tests them once."""

    @property
    def name(self) -> str:
        return self.source.name if self.source else ""

    @property
    def folders(self) -> list[Path]:
        return [self.source.folder, self.source.root.folder] if self.source else []

    @property
    def context_length(self) -> int:
        return context_length(self.outline)

    @property
    def precision(self) -> torch.dtype:
        return precision_of(self.source.root) if self.source else held_in(self.outline)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.tokenizer)

    @property
    def end_tokens(self) -> list[int]:
        """The tokens that end a reply, according to the settings and the tokenizer."""
        declared = self.outline.generation_config.eos_token_id
        if self.source and (path := self.source.root.folder / "generation_config.json").exists():
            declared = read_json(path).get("eos_token_id")
        return sorted(self.encoder.stop_ids(declared))

    def digest(self) -> str:
        """Changes whenever the weights, their settings or the tokenizer do."""
        state = hashlib.sha256()
        if self.source is None:
            for weight in self.outline.state_dict().values():
                state.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
            state.update(adapter_state(self.outline).encode())
            state.update(self.outline.config.to_json_string().encode())
            state.update(f"{self.tokenizer.chat_template} {self.tokenizer.eos_token}".encode())
            state.update(repr(sorted(self.tokenizer.get_vocab().items())).encode())
        for source in filter(None, (self.source, self.source and self.source.base)):
            state.update(source.digest().encode())
        return state.hexdigest()

    def file_digests(self) -> dict[str, str]:
        if self.source is None:
            return {"(in memory)": self.digest()}
        self.source.fetch_weights()
        return self.source.file_digests()

    def budget(self, needs: MemoryNeeds | None = None) -> Budget:
        """Fit a job into the free memory. Without `needs`, the job is inference only."""
        free = min(self._free_before_loading, (self.hardware.memory_gb or math.inf) * 1e9)
        needs = needs or MemoryNeeds(self.outline, training=False)
        needs = replace(needs, four_bit=self.hardware.four_bit, precision=self.precision)
        least = min(self.ranks.gather(free))
        return fit(needs, least, str(self.device), self.ranks.count, self.hardware)

    @cached_property
    def _free_before_loading(self) -> int:
        """Measured once. Later, the loaded weights would count both as used and as needed."""
        return free_bytes(self.device)

    def load(self, budget: Budget | None = None) -> LM:
        budget = budget or self.budget()
        if self.source:
            self.source.fetch_weights()
        if self.hardware.four_bit and self.source:
            model = _read_in_four_bits(self.source, self.tokenizer, self.device)
        elif budget.sharded:
            model = self._sharded()
        else:
            half = budget.half and self.precision in HALF
            model = self.merged(self.device, half=half).to(self.device)
        known = self._abilities.get(budget.sharded)
        lm = LM(model.requires_grad_(False), self.tokenizer, budget, self.ranks, known)
        self._abilities[budget.sharded] = lm.abilities
        if held_in(model) in HALF or self.hardware.bfloat16:
            compute_in(model, held_in(model) if held_in(model) in HALF else torch.bfloat16)
        return lm

    def merged(self, copy_to: torch.device = _CPU, *, half: bool = False) -> Any:
        """With any adapter merged in. Float32 keeps small updates from being rounded away.

        Args:
            copy_to: Where the caller's model is copied. One from files is read into main memory.
            half: Whether the result has the 16 bits that the weights are stored in.
        """
        has_adapter = self.source.base if self.source else adapter_state(self.outline)
        if half and has_adapter:
            return narrow(self.merged(), self.precision)
        if self.source is None:
            duplicate = independent_copy(self.outline, copy_to, None if half else torch.float32)
            return merged(duplicate, _IN_MEMORY)
        model = read_weights(self.source.root, dtype=self.precision if half else torch.float32)
        if has_adapter:
            model = attach(model, self.source, self.tokenizer)
        return merged(model, self.name)

    def _sharded(self) -> Any:
        """Load a sharded model. Only the leader reads all weights, and into main memory."""
        full = []
        self.ranks.on_leader(lambda: full.append(self.merged()))
        # Only the weights tell whether the head is still tied.
        config = self.ranks.on_leader(lambda: full[0].config)
        empty = empty_model(copy.deepcopy(config), dtype=torch.float32)
        return shard(empty.requires_grad_(False), next(iter(full), None), self.ranks, self.device)


def open_checkpoint(
    model: ModelLike,
    device: str | None = None,
    revision: str | None = None,
    hardware: Hardware | None = None,
    base: str | Path | None = None,
) -> Checkpoint:
    """Check a model's settings, tokenizer and file headers. Its weights are not loaded yet.

    Args:
        model: A Hugging Face id, a folder, or a loaded `(model, tokenizer)` pair.
        device: Where it is to run. By default, the first present of CUDA, MPS and the CPU.
        revision: A branch, tag or commit on Hugging Face.
        hardware: The options for memory and precision.
        base: An adapter's base model, in place of the one that it names.
    """
    place, hardware = choose_device(device), hardware or Hardware()
    if isinstance(model, tuple) and len(model) == 2:
        source, outline, tokenizer = None, unwrapped(model[0]), require_offsets(model[1])
        # Calling a tokenizer resets its padding and truncation.
        tokenizer = copy.deepcopy(tokenizer)
    elif isinstance(model, str | Path):
        source = locate(model, revision, base)
        require_dequantisable(source, four_bit=hardware.four_bit)
        outline, tokenizer = outline_of(source.root), read_tokenizer(source)
        outline = checked_outline(outline, source, tokenizer)
        require_embeddings(source, tokenizer, outline)
    else:
        raise InputError(
            "`model` must be a Hugging Face id, a folder or a (model, tokenizer) pair."
        )
    if hardware.four_bit:
        require_extra("bitsandbytes", "four-bit", "--four-bit")
        if source is None:
            raise InputError("--four-bit needs a folder or a Hugging Face id, not a loaded model.")
    ranks = join(place)
    if hardware.engine == "fsdp" and ranks.count == 1:
        raise InputError("--engine fsdp divides a model among processes. Start them with torchrun.")
    return Checkpoint(source, tokenizer, place, outline, hardware, ranks)


def _read_in_four_bits(source: Source, tokenizer: Any, device: torch.device) -> Any:
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = read_weights(source.root, quantization_config=config, device_map={"": device})
    for module in model.modules():
        # On such CPUs bitsandbytes repacks weights for inference alone, and training then fails.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    # An adapter stays apart, since merging would round it away.
    return attach(model, source, tokenizer).get_base_model() if source.base else model


def require_ancestor(base: Checkpoint, model: Checkpoint) -> None:
    """Refuse a base that a model was clearly not fine-tuned from, without loading either."""
    name = model.name or "the model"
    refusal = f"{base.name} is not the base that {name} was fine-tuned from"
    shapes = [
        [w.shape for w in blocks(c.outline).parameters() if w.ndim > 1] for c in (base, model)
    ]
    if model.source and shapes[0] != shapes[1]:
        raise InputError(f"{refusal}: their architectures differ.")
    if base.digest() == model.digest():
        raise InputError(f"{refusal}: it is that model itself.")
    if any(c.source and quantisation(c.source.root) for c in (base, model)):
        return
    theirs, ours = _matrices(base), _matrices(model)
    names = sorted(theirs.keys() & ours.keys())
    for key in names[:: max(len(names) // _COMPARED_MATRICES, 1)]:
        before, after = (side[key].detach().cpu().flatten().float() for side in (theirs, ours))
        if before.shape != after.shape or cosine_similarity(before, after, 0) < _LEAST_SIMILARITY:
            raise InputError(f"{refusal}: their weights are unrelated.")


def _matrices(model: Checkpoint) -> dict[str, Tensor]:
    """Each matrix of the blocks, by a name that starts with the block's number."""
    if model.source:
        model.source.fetch_weights()
        tensors = stored_tensors(model.source.root)
    else:
        tensors = dict(blocks(model.outline).named_parameters())
    return {
        in_block[0].replace(".base_layer", ""): tensor
        for name, tensor in tensors.items()
        if tensor.ndim == 2 and (in_block := re.search(r"(?<![^.])\d+\..*", name))
    }
