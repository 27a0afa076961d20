"""Choose batch sizes, precision and sharding to fit the free memory."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import torch

from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware
from unlearner.models.architecture import ends, expert_weights, largest_setting
from unlearner.models.devices import is_quick_in_bfloat16
from unlearner.models.precision import HALF

_PACK_TOKENS = {"cpu": 640, "mps": 1024, "cuda": 4096}
"""The most tokens in one pass, by device. Larger matrix products are no faster."""
_SMALLEST_PACK = 128
"""In tokens. One question with its answer has to fit in a pass."""
_CACHE_TOKENS_PER_PASS_TOKEN = 14
"""Tokens of key-value cache for each token of a pass: about 140 short replies at once on a CPU."""
_CACHE_SHARE = 0.75
"""The cache gets less than a training pass usually takes, so that it does not set the peak."""
_UNIT_ACTIVATIONS = 24
"""A token's activations take about this many numbers for each unit of each block."""
_LOGIT_COPIES = 3
"""A pass holds its logits, their log-probabilities and their gradient."""
_FLOAT32_BYTES = 4
_HALF_BYTES = 2
_FOUR_BIT_BYTES = 0.57
"""Four bits for each weight, and a float32 scale for each 64 of them."""
_USABLE_SHARE = 0.9
"""The share of free memory that is planned for. The rest allows for fragmentation."""


@dataclass(frozen=True)
class Budget:
    """How a model is held and run, so that it fits in memory."""

    pack_tokens: int = _PACK_TOKENS["cpu"]
    """Tokens in one pass. A larger batch is split, which does not change its update."""
    cache_tokens: int = _PACK_TOKENS["cpu"] * _CACHE_TOKENS_PER_PASS_TOKEN
    """Tokens whose keys and values are held at once in generation."""
    checkpointing: bool = False
    sharded: bool = False
    half: bool = False
    """Whether the weights stay in the 16 bits that they are stored in."""
    prepacked: bool = False
    """Whether 16-bit weights get a second copy, in the layout that the CPU multiplies fastest."""
    estimated_bytes: float = field(default=0.0, compare=False)
    """The peak that this arrangement is expected to reach."""


@dataclass(frozen=True)
class MemoryNeeds:
    """Estimates the bytes that a job needs in each process."""

    outline: Any
    copies: int = 1
    """The number of tensors of the weights' size: weights, gradients and optimiser state."""
    four_bit: bool = False
    training: bool = True
    preparation: int = 0
    """Bytes that are needed before training starts, and are freed before its passes."""
    edit: int = 0
    """Bytes that a large low-rank edit holds throughout, with its gradients and optimiser state."""
    is_frozen: bool = True
    """False if a few of the weights themselves train. Then, as with `copies`, they need float32."""
    precision: torch.dtype = torch.float32
    """The type in which the weights are stored."""

    def weights(self, shards: int, *, half: bool = False) -> float:
        total = sum(weight.numel() for weight in self.outline.parameters())
        embeddings = sum(weight.numel() for weight in {end.weight for end in ends(self.outline)})
        if self.four_bit:
            return _FLOAT32_BYTES * embeddings + _FOUR_BIT_BYTES * (total - embeddings)
        if half:
            # On loading, the shortcuts are tested with one part at a time in float32.
            largest_part = self.outline.get_input_embeddings().weight.numel()
            return _HALF_BYTES * total + _FLOAT32_BYTES * largest_part
        if shards == 1:
            return _FLOAT32_BYTES * self.copies * total
        # FSDP holds the embeddings and two blocks whole while they run.
        gathered = embeddings + 2 * (total - embeddings) / self._size("num_hidden_layers")
        return _FLOAT32_BYTES * (self.copies * total / shards + min(self.copies, 2) * gathered)

    def pack(self, tokens: int, *, checkpointing: bool) -> float:
        """The peak of one pass over this many tokens, apart from the weights."""

        def activations(per_unit: int) -> int:
            numbers = per_unit * width + _LOGIT_COPIES * self._size("vocab_size")
            return _FLOAT32_BYTES * tokens * numbers

        depth, width = self._size("num_hidden_layers"), self._size("hidden_size")
        holds_all = self.training and not checkpointing
        per_unit = _UNIT_ACTIVATIONS * depth if holds_all else _UNIT_ACTIVATIONS + depth
        # PEFT adds an adapter to fused experts by making a changed copy of them.
        fused = expert_weights(self.outline).values() if self.training else ()
        experts = _FLOAT32_BYTES * sum(weight.numel() for weight in fused)
        trained = activations(per_unit) + (experts if holds_all else 2 * experts / depth)
        return max(trained, activations(_UNIT_ACTIVATIONS) + self.preparation)

    def cached_token(self) -> float:
        """The size of one token's keys and values."""
        heads = self._size("num_attention_heads")
        width = self._size("head_dim", self._size("hidden_size") // heads)
        key_heads = self._size("num_key_value_heads", heads)
        return 2 * _FLOAT32_BYTES * self._size("num_hidden_layers") * key_heads * width

    def _size(self, name: str, otherwise: int = 1) -> int:
        return largest_setting(self.outline, name) or otherwise


def fit(needs: MemoryNeeds, free: float, device: str, processes: int, hardware: Hardware) -> Budget:
    """The fastest budget that fits.

    It tries smaller passes, checkpointing, 16 bits, then shards.
    """
    is_frozen = needs.copies == 1 and needs.is_frozen
    can_stay_half = is_frozen and not needs.four_bit and needs.precision in HALF
    is_bfloat16 = can_stay_half and needs.precision is torch.bfloat16
    is_quick = is_bfloat16 and is_quick_in_bfloat16(device)
    # Float16 can overflow, and most CPUs are slow in 16 bits, so they are usually the last resort.
    prefers_half = is_quick if hardware.bfloat16 is None else is_bfloat16 and hardware.bfloat16
    # Each layout is a number of shards, and whether the weights stay in 16 bits.
    layouts = []
    if hardware.engine != "fsdp" and not prefers_half:
        layouts.append((1, False))
    if hardware.engine != "fsdp" and can_stay_half:
        layouts.append((1, True))
    if hardware.engine != "ddp" and processes > 1 and not hardware.four_bit:
        layouts.append((processes, False))
    largest = _PACK_TOKENS[device.partition(":")[0]]
    sizes = [largest >> halved for halved in range((largest // _SMALLEST_PACK).bit_length())]
    usual_cache = _CACHE_SHARE * MemoryNeeds(needs.outline).pack(largest, checkpointing=False)
    checkpointing_choices = [True] if hardware.gradient_checkpointing else [False, True]
    needed = 0.0
    for (shards, half), checkpointing, tokens in product(layouts, checkpointing_choices, sizes):
        weights = needs.weights(shards, half=half) + needs.edit
        if hardware.bfloat16 and device == "cpu" and not half:
            # Frozen float32 weights get a second copy in bfloat16.
            weights += MemoryNeeds(needs.outline).weights(1) / 2
        needed = (weights + needs.pack(tokens, checkpointing=checkpointing)) / _USABLE_SHARE
        if needed > free:
            continue
        room = min(_USABLE_SHARE * free - weights, usual_cache)
        cache = min(int(room / needs.cached_token()), largest * _CACHE_TOKENS_PER_PASS_TOKEN)
        has_room = needed + usual_cache + weights <= free
        is_prepacked = half and device == "cpu" and prefers_half and is_quick and has_room
        peak = max(needed, (weights + cache * needs.cached_token()) / _USABLE_SHARE)
        peak += weights if is_prepacked else 0
        return Budget(tokens, cache, checkpointing, shards > 1, half, is_prepacked, peak)
    raise InputError(
        f"The model needs about {needed / 1e9:.1f} GB on {device}, which has {free / 1e9:.1f} GB "
        "free. Try tune=lora, --four-bit, several GPUs, a smaller model or another --device."
    )
