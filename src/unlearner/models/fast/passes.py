"""Lay rows out for one pass of a model, and run it.

Rows are merged into a prefix tree where possible, so that shared tokens are computed once. The
model's attention function is then replaced: it is the only place where every architecture exposes
its queries, keys and values.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface

from unlearner.models.architecture import blocks
from unlearner.models.encoding import Encoded
from unlearner.models.hooks import bypassed, on_output

Tokens = tuple[int, ...]
Attend = Callable[[nn.Module, Tensor, Tensor, Tensor, float, float | None], Tensor]
"""Takes the layer, its queries, keys and values, their scale and any soft cap."""

_ATTENTION_NAME = "unlearner"
_CHUNK = 32
"""The number of neighbouring nodes that attend together."""
_active: ContextVar[Attend] = ContextVar("attend")


class PrefixTree:
    """Each node is a token whose position is its depth and which attends to its ancestors."""

    def __init__(self, sequences: Sequence[Tokens]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        nodes: dict[tuple[int, int], int] = {}
        # In sorted order, nodes with close numbers have nearly the same ancestors.
        for row in sorted(range(len(sequences)), key=sequences.__getitem__):
            node = -1
            for depth, token in enumerate(sequences[row]):
                node = nodes.setdefault((node, token), len(nodes))
                if node == len(self.tokens):
                    self.tokens.append(token)
                    self.depths.append(depth)
                self.paths[row].append(node)

    def visibility(self) -> np.ndarray:
        """For each node, which nodes it attends to."""
        visible = np.zeros((len(self.tokens), len(self.tokens)), dtype=bool)
        for path in self.paths:
            visible[np.ix_(path, path)] = True
        # Parents are numbered before their children, so the lower triangle is the ancestors.
        return np.tril(visible)

    def inputs(self, device: torch.device) -> dict[str, Tensor]:
        return {
            "input_ids": torch.tensor([self.tokens], device=device),
            "position_ids": torch.tensor([self.depths], device=device),
        }


def padded(sequences: Sequence[Tokens], device: torch.device, *, left: bool) -> dict[str, Tensor]:
    """The mask comes from the lengths, since a pad id is often a real token as well."""
    rows = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
    ids, mask = (
        pad_sequence(some, batch_first=True, padding_side="left" if left else "right")
        for some in (rows, [torch.ones_like(row) for row in rows])
    )
    return {"input_ids": ids.to(device), "attention_mask": mask.to(device)}


def shared_length(sequences: Sequence[Tokens]) -> int:
    return len(commonprefix(sequences))  # noqa: RUF071  (these are tokens, not paths)


def packs(
    groups: Sequence[Sequence[Tokens]], tokens: int, *, sharing: bool = True
) -> Iterator[list[int]]:
    """Divide groups into passes of about `tokens` or fewer, and yield each pass's indices."""
    order = sorted(range(len(groups)), key=lambda index: groups[index][0])
    sizes = []
    previous: Tokens = ()
    for index in order:
        size = 0
        for sequence in sorted(groups[index]):
            size += len(sequence) - (shared_length([previous, sequence]) if sharing else 0)
            previous = sequence
        sizes.append(size)
    # Equal shares avoid a tiny last pack, which would use the processor badly.
    share = sum(sizes) / max(math.ceil(sum(sizes) / tokens), 1)
    run: list[int] = []
    filled = 0
    for index, size in zip(order, sizes, strict=True):
        # A group that adds nothing here would be read in full in the next run.
        if run and size and filled + size / 2 > share:
            yield run
            run, filled = [], 0
        run.append(index)
        filled += size
    if run:
        yield run


@contextmanager
def attending(model: Any, attend: Attend | None) -> Iterator[None]:
    """Inside, the model uses `attend`. With None, it uses its own attention."""
    if attend is None:
        yield
        return
    config = model.config
    usual, config._attn_implementation = config._attn_implementation, _ATTENTION_NAME
    token = _active.set(attend)
    try:
        yield
    finally:
        _active.reset(token)
        config._attn_implementation = usual


def recompute_activations(model: Any) -> None:
    """Turn on gradient checkpointing.

    Transformers' own version needs training mode, which would turn dropout on.
    """

    def checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*args, **kwargs)
        # The backward pass runs the block again, and must use the attention that is in use now.
        again = attending(model, _active.get(None))(partial(forward, **kwargs))
        return checkpoint(again, *args, use_reentrant=False)

    for block in blocks(model):
        block.forward = partial(checkpointed, block.forward)


class TreeAttention:
    """Each chunk of neighbouring nodes attends only to its ancestors, so the cost is linear."""

    def __init__(self, tree: PrefixTree, device: torch.device) -> None:
        visible = tree.visibility()
        # The last node is repeated to fill the last chunk.
        filled = np.pad(visible, ((0, -len(visible) % _CHUNK), (0, 0)), mode="edge")
        chunks = filled.reshape(-1, _CHUNK, len(visible))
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


def _attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return _active.get()(layer, query, key, value, scale, options.get("softcap")), None


AttentionInterface.register(_ATTENTION_NAME, _attention)


class _Reached(Exception):
    """Ends a pass at the last block whose output is wanted."""


@dataclass(frozen=True)
class PackedPass:
    """The inputs of one forward pass, and where each row's tokens are in them."""

    rows: Sequence[Encoded]
    inputs: dict[str, Tensor]
    paths: Sequence[Sequence[int]]
    """For each row, the flattened positions of the tokens that it reads."""
    attend: Attend | None = None

    @property
    def read(self) -> list[int]:
        return [node for path in self.paths for node in path]

    @property
    def scored(self) -> list[int]:
        """The flattened positions that predict the scored tokens, row after row."""
        pairs = zip(self.paths, self.rows, strict=True)
        return [path[index - 1] for path, row in pairs for index in row.scored]

    def logits(self, model: Any, where: Sequence[int] | None = None) -> Tensor:
        """Run the model with its vocabulary head on these positions only, or on the scored ones.

        They are picked on their way into the head, so that the model still applies whatever it
        does to logits afterwards, such as Gemma-2's soft cap.
        """
        chosen = self.scored if where is None else where
        head = model.get_output_embeddings()
        with (
            head.register_forward_pre_hook(lambda _, args: pick(args[0], chosen)[None]),
            attending(model, self.attend),
            self._skipping_what_is_cached(model),
        ):
            return model(**self.inputs, use_cache=False).logits.squeeze(0).float()

    def block_outputs(self, model: Any, layers: Sequence[int], *, stop: bool) -> list[Tensor]:
        """Run the model for the outputs of these blocks. With `stop`, later blocks are skipped."""
        caught: list[Tensor] = []

        def catch(states: Tensor) -> Tensor:
            caught.append(states)
            if stop and len(caught) == len(layers):
                raise _Reached
            return states

        with ExitStack() as hooks, suppress(_Reached):
            for layer in layers:
                hooks.enter_context(on_output(blocks(model)[layer], catch))
            self.logits(model, [0])
        return caught[: len(layers)]

    def _skipping_what_is_cached(self, model: Any) -> Any:
        cached = [row.lower for row in self.rows if row.lower]
        if not cached or len(cached) < len(self.rows):
            return nullcontext()
        states = torch.cat([lower.states.load() for lower in cached])
        places = {node: at for at, node in enumerate(self.read)}
        shape = self.inputs["input_ids"].shape
        laid_out = states[[places.get(node, 0) for node in range(shape.numel())]]
        skipped = blocks(model)[: cached[0].depth]
        return bypassed(skipped, laid_out.view(*shape, -1).to(model.device))


def pick(states: Tensor, where: Sequence[int]) -> Tensor:
    # Unlike plain indexing, `index_select` sums the gradients of repeats in a fixed order.
    return states.flatten(0, 1).index_select(0, torch.tensor(where, device=states.device))


def as_tree(rows: Sequence[Encoded], device: torch.device) -> PackedPass:
    tree = PrefixTree([row.inputs for row in rows])
    return PackedPass(rows, tree.inputs(device), tree.paths, TreeAttention(tree, device))


def as_masked_tree(rows: Sequence[Encoded], device: torch.device) -> PackedPass:
    """For a model that takes a 4-D mask, but not another attention function."""
    tree = PrefixTree([row.inputs for row in rows])
    mask = torch.where(torch.from_numpy(tree.visibility()), 0.0, torch.finfo(torch.float32).min)
    inputs = tree.inputs(device) | {"attention_mask": mask[None, None].to(device)}
    return PackedPass(rows, inputs, tree.paths)


def as_padded(rows: Sequence[Encoded], device: torch.device) -> PackedPass:
    """Rows that read the same tokens, such as a question's lettered options, share a line."""
    distinct = list(dict.fromkeys(row.inputs for row in rows))
    inputs = padded(distinct, device, left=False)
    width = inputs["input_ids"].shape[1]
    paths = {line: range(at * width, at * width + len(line)) for at, line in enumerate(distinct)}
    return PackedPass(rows, inputs, [paths[row.inputs] for row in rows])
