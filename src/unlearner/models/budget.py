"""Size the work to the memory at hand."""

from dataclasses import dataclass
from typing import Any

import torch

from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware
from unlearner.models.architecture import ends, expert_weights, largest_setting
from unlearner.models.devices import is_quick_in_bfloat16
from unlearner.models.precision import HALF

_PACK_TOKENS = {"cpu": 640, "mps": 1024, "cuda": 4096}
"""Beyond these, matrix products run no faster."""
_SMALLEST_PACK = 128
_CACHE_A_PACK_TOKEN = 14
_UNIT_ACTIVATIONS = 24
"""A token's activations take about this many numbers for each unit of each block."""
_FOUR_BIT_BYTES = 0.57
_USABLE = 0.9


@dataclass(frozen=True)
class Budget:
    pack_tokens: int = _PACK_TOKENS["cpu"]
    """Tokens in one pass. A larger batch is split, which does not change its update."""
    cache_tokens: int = _PACK_TOKENS["cpu"] * _CACHE_A_PACK_TOKEN
    """Tokens whose keys and values are held at once in generation."""
    checkpointing: bool = False
    sharded: bool = False
    half: bool = False
    """Whether the weights stay in the 16 bits that they are stored in."""
    prepacked: bool = False
    """Whether those are held twice, the second time laid out for the CPU's products."""


@dataclass(frozen=True)
class Needs:
    """What a job asks of each process, in bytes."""

    outline: Any
    copies: int = 1
    """The weights, and any gradients and optimiser state of their size."""
    four_bit: bool = False
    training: bool = True
    preparation: int = 0
    """Held before training starts, and so never together with its activations."""
    is_frozen: bool = True
    """False if a few of the weights themselves train. Then, as with `copies`, they need float32."""
    precision: torch.dtype = torch.float32
    """What they are stored in."""

    def weights(self, shards: int, *, half: bool = False) -> float:
        total = sum(weight.numel() for weight in self.outline.parameters())
        embeddings = sum(weight.numel() for weight in {end.weight for end in ends(self.outline)})
        if self.four_bit:
            return 4 * embeddings + _FOUR_BIT_BYTES * (total - embeddings)
        if half:
            # On loading, the short cuts are tried with one part at a time in float32.
            return 2 * total + 4 * self.outline.get_input_embeddings().weight.numel()
        # FSDP holds the embeddings and two blocks whole while they run.
        gathered = embeddings + 2 * (total - embeddings) / self._size("num_hidden_layers")
        return 4 * (self.copies * total / shards + (shards > 1) * min(self.copies, 2) * gathered)

    def pack(self, tokens: int, *, checkpointing: bool) -> float:
        def activations(per_unit: int) -> int:
            return 4 * tokens * (per_unit * width + 3 * self._size("vocab_size"))

        depth, width = self._size("num_hidden_layers"), self._size("hidden_size")
        holds_all = self.training and not checkpointing
        per_unit = _UNIT_ACTIVATIONS * depth if holds_all else _UNIT_ACTIVATIONS + depth
        # PEFT adds an adapter to fused experts by making a changed copy of them.
        experts = 4 * sum(w.numel() for w in expert_weights(self.outline).values()) * self.training
        trained = activations(per_unit) + (experts if holds_all else 2 * experts / depth)
        return max(trained, activations(_UNIT_ACTIVATIONS) + self.preparation)

    def cached_token(self) -> float:
        heads = self._size("num_attention_heads")
        width = self._size("head_dim", self._size("hidden_size") // heads)
        key_heads = self._size("num_key_value_heads", heads)
        return 8 * self._size("num_hidden_layers") * key_heads * width

    def _size(self, name: str, otherwise: int = 1) -> int:
        return largest_setting(self.outline, name) or otherwise


def fit(needs: Needs, free: float, device: str, processes: int, hardware: Hardware) -> Budget:
    """The quickest arrangement that fits: smaller packs, checkpointing, 16 bits, then shards."""
    can_shard = processes > 1 and hardware.engine != "ddp" and not hardware.four_bit
    shard_counts = [1] * (hardware.engine != "fsdp") + [processes] * can_shard
    largest = _PACK_TOKENS[device]
    sizes = [largest >> halved for halved in range((largest // _SMALLEST_PACK).bit_length())]
    # The cache gets less than training usually takes, so that it does not set the peak.
    usual = 0.75 * Needs(needs.outline).pack(largest, checkpointing=False)
    needed = 0.0
    holdings = [
        (shards, half)
        for shards in shard_counts
        for half in (_halves(needs, device, hardware) if shards == 1 else [False])
    ]
    for shards, half in holdings:
        weights = needs.weights(shards, half=half)
        if hardware.bfloat16 and device == "cpu" and not half:
            weights += Needs(needs.outline).weights(1) / 2
        for checkpointing in dict.fromkeys([hardware.gradient_checkpointing, True]):
            for tokens in sizes:
                needed = (weights + needs.pack(tokens, checkpointing=checkpointing)) / _USABLE
                if needed <= free:
                    room = min(_USABLE * free - weights, usual)
                    cache = min(int(room / needs.cached_token()), largest * _CACHE_A_PACK_TOKEN)
                    is_quick = half and device == "cpu" and _prefers_half(needs, device, hardware)
                    has_room = is_quick_in_bfloat16(device) and needed + usual + weights <= free
                    is_prepacked = is_quick and has_room
                    return Budget(tokens, cache, checkpointing, shards > 1, half, is_prepacked)
    raise InputError(
        f"The model needs about {needed / 1e9:.1f} GB on {device}, which has {free / 1e9:.1f} GB "
        "free. Try tune=lora, --four-bit, several GPUs, a smaller model or another --device."
    )


def _halves(needs: Needs, device: str, hardware: Hardware) -> list[bool]:
    """Float16 can overflow, and most CPUs are slow in either type, so those are a last resort."""
    is_trained = needs.copies > 1 or not needs.is_frozen
    if is_trained or needs.four_bit or needs.precision not in HALF:
        return [False]
    return [True] if _prefers_half(needs, device, hardware) else [False, True]


def _prefers_half(needs: Needs, device: str, hardware: Hardware) -> bool:
    is_wanted = is_quick_in_bfloat16(device) if hardware.bfloat16 is None else hardware.bfloat16
    return is_wanted and needs.precision is torch.bfloat16
