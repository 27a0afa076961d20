"""Replace a model's attention function with one that attends within a prefix tree.

That function is the only place where every architecture exposes its queries, keys and values.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from unlearner.models.fast.packing import PrefixTree

Attend = Callable[[nn.Module, Tensor, Tensor, Tensor, float, float | None], Tensor]
"""Takes the layer, its queries, keys and values, their scale and any soft cap."""

_NAME = "unlearner"
_CHUNK = 32
"""The number of neighbouring nodes that attend together."""
_active: ContextVar[Attend] = ContextVar("attend")


@contextmanager
def attending(model: Any, attend: Attend | None) -> Iterator[None]:
    """Inside, the model uses `attend`. With None, it uses its own attention."""
    if attend is None:
        yield
        return
    config = model.config
    usual, config._attn_implementation = config._attn_implementation, _NAME
    token = _active.set(attend)
    try:
        yield
    finally:
        _active.reset(token)
        config._attn_implementation = usual


def keeping_attention(model: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that, whenever it is called, it uses the current attention."""
    return attending(model, _active.get(None))(function)


class TreeAttention:
    """Each chunk of neighbouring nodes attends only to its ancestors, so the cost is linear."""

    def __init__(self, tree: PrefixTree, device: torch.device) -> None:
        visible = tree.visibility()
        chunks = _chunks(visible, _CHUNK)
        # Along one long row every chunk needs most keys, and copying them would gain nothing.
        if 2 * chunks.any(1).sum(1).max() > len(visible):
            chunks = visible[None]
        needed = chunks.any(1)
        columns = np.argsort(~needed, axis=1, kind="stable")[:, : needed.sum(1).max()]
        hidden = ~np.take_along_axis(chunks, columns[:, None], axis=2)
        self._columns = torch.from_numpy(columns.flatten()).to(device)
        self._mask = torch.where(torch.from_numpy(hidden), -torch.inf, 0.0).to(device)

    def __call__(
        self, _: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: Any
    ) -> Tensor:
        chunks, size, _width = self._mask.shape
        groups, length = key.shape[1:3]
        key, value = (
            tensor.squeeze(0).transpose(0, 1).index_select(0, self._columns)
            for tensor in (key, value)
        )
        query = query.squeeze(0).transpose(0, 1)
        query = torch.cat([query, query.new_zeros(chunks * size - length, *query.shape[1:])])
        # Chunk, head, node, feature, as views: the fused kernel reads them without a copy.
        query, key, value = (
            tensor.unflatten(0, (chunks, -1)).transpose(1, 2) for tensor in (query, key, value)
        )
        if cap is None:
            with torch.autocast("cpu", enabled=False):
                # On a CPU this kernel is three times slower in bfloat16.
                query, key, value = (t.float() if t.is_cpu else t for t in (query, key, value))
                mixed = nn.functional.scaled_dot_product_attention(
                    query, key, value, self._mask[:, None], scale=scale, enable_gqa=True
                )
        else:
            scores = query.unflatten(1, (groups, -1)) @ key[:, :, None].mT
            weights = (capped(scores * scale, cap) + self._mask[:, None, None]).softmax(-1)
            mixed = (weights @ value[:, :, None]).flatten(1, 2)
        return mixed.transpose(1, 2).flatten(0, 1)[None, :length]


def capped(scores: Tensor, cap: float | None) -> Tensor:
    return scores if cap is None else torch.tanh(scores / cap) * cap


def _chunks(visible: np.ndarray, size: int) -> np.ndarray:
    """The last node is repeated to fill the last chunk."""
    filled = np.pad(visible, ((0, -len(visible) % size), (0, 0)), mode="edge")
    return filled.reshape(-1, size, len(visible))


def _attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return _active.get()(layer, query, key, value, scale, options.get("softcap")), None


AttentionInterface.register(_NAME, _attention)
