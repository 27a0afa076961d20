"""Generate replies for many prompts: over a shared prefix, or with the model's own cache."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig

from unlearner.models.fast.passes import (
    PackedPass,
    PrefixTree,
    Tokens,
    TreeAttention,
    attending,
    capped,
    packs,
    padded,
    shared_length,
)

Chooser = Callable[[Tensor, Sequence[int], int], Tensor]
"""Takes the logits, the rows that they belong to and the step, and gives each row's next token."""

_TOP_K = 40
"""A sample is drawn from this many of the likeliest tokens. Servers are asked for the same."""


class SharedPrefixDecoder:
    """A key-value cache that stores the prompts' common prefix once, and the rest by row."""

    def __init__(self, model: Any, prompts: Sequence[Tokens], max_tokens: int) -> None:
        self._model = model
        self._prompts = prompts
        self._shared_size = min(shared_length(prompts), min(map(len, prompts)) - 1)
        own = torch.tensor([len(prompt) - self._shared_size for prompt in prompts])
        self._filled = int(own.max())
        self._capacity = self._filled + max_tokens
        # Rows are right-aligned, so that every new token lands in the same column.
        unused = torch.arange(self._capacity) < (self._filled - own)[:, None]
        self._mask = torch.where(unused, -torch.inf, 0.0).to(model.device)
        self._positions = (own + self._shared_size).to(model.device)
        self._shared: dict[nn.Module, list[Tensor]] = {}
        self._own: dict[nn.Module, list[Tensor]] = {}

    def start(self, pack_tokens: int) -> Tensor:
        """Read the prompts, and return each row's logits for its first new token."""
        logits: dict[int, Tensor] = {}
        device = self._model.device
        for rows in packs([[prompt] for prompt in self._prompts], pack_tokens):
            tree = PrefixTree([self._prompts[row] for row in rows])
            read = partial(self._read, TreeAttention(tree, device), self._destinations(rows, tree))
            reading = PackedPass((), tree.inputs(device), tree.paths, read)
            last = reading.logits(self._model, [path[-1] for path in tree.paths])
            logits.update(zip(rows, last, strict=True))
        return torch.stack([logits[row] for row in range(len(self._prompts))])

    def step(self, tokens: Tensor) -> Tensor:
        self._filled += 1
        positions = self._positions[: len(tokens), None]
        with attending(self._model, self._attend):
            output = self._model(input_ids=tokens[:, None], position_ids=positions, use_cache=False)
        self._positions += 1
        return output.logits[:, -1].float()

    def retain(self, rows: list[int]) -> list[int]:
        """Drop all other rows. Returns the old index of each row that remains, in its new order."""
        count, remaining = len(rows), set(rows)
        holes = [row for row in range(count) if row not in remaining]
        movers = [row for row in rows if row >= count]
        to, source = torch.tensor([holes, movers], dtype=torch.long, device=self._mask.device)
        for tensor in (self._mask, self._positions, *(t for kv in self._own.values() for t in kv)):
            tensor[to] = tensor[source]
        moved = dict(zip(holes, movers, strict=True))
        return [moved.get(row, row) for row in range(count)]

    def _attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: Any
    ) -> Tensor:
        rows, heads, _, width = query.shape
        # Query heads that share a key head become extra query rows, so no key is copied.
        query = (query * scale).reshape(rows, key.shape[1], -1, width)
        for store, tensor in zip(self._own[layer], (key, value), strict=True):
            store[:rows, :, self._filled - 1] = tensor[:, :, 0]
        keys, values = (store[:rows, :, : self._filled] for store in self._own[layer])
        shared_keys, shared_values = self._shared[layer]
        common = capped(torch.einsum("rgqw,gsw->rgqs", query, shared_keys), cap)
        own = capped(query @ keys.mT, cap) + self._mask[:rows, None, None, : self._filled]
        weights = torch.cat([common, own], dim=-1).softmax(-1)
        common, own = weights.split([self._shared_size, self._filled], dim=-1)
        mixed = torch.einsum("rgqs,gsw->rgqw", common, shared_values) + own @ values
        return mixed.reshape(rows, 1, heads, -1)

    def _destinations(self, rows: list[int], tree: PrefixTree) -> tuple[Tensor, ...]:
        """The tree's shared nodes, then its other nodes with the row and column each goes to."""
        cells = [
            (node, row, self._filled - len(path) + depth)
            for row, path in zip(rows, tree.paths, strict=True)
            for depth, node in enumerate(path)
            if depth >= self._shared_size
        ]
        device = self._model.device
        shared = torch.tensor(tree.paths[0][: self._shared_size], dtype=torch.long, device=device)
        return shared, *torch.tensor(cells, device=device).T

    def _read(
        self, attend: TreeAttention, destinations: tuple[Tensor, ...], layer: nn.Module, *args: Any
    ) -> Tensor:
        shared, nodes, rows, columns = destinations
        new = args[1:3]
        if layer not in self._own:
            self._shared[layer] = [tensor[0][:, shared] for tensor in new]
            self._own[layer] = [
                t.new_zeros(len(self._prompts), t.shape[1], self._capacity, t.shape[3]) for t in new
            ]
        for store, tensor in zip(self._own[layer], new, strict=True):
            store[rows, :, columns] = tensor[0][:, nodes].transpose(0, 1)
        return attend(layer, *args)


def generate_padded(
    model: Any, prompts: Sequence[Tokens], max_tokens: int, choose: Chooser, stop_ids: list[int]
) -> list[list[int]]:
    """The fallback for recurrent layers, sliding windows and other unusual models."""
    inputs = padded(prompts, model.device, left=True)
    width = inputs["input_ids"].shape[1]

    def force(ids: Tensor, logits: Tensor) -> Tensor:
        tokens = choose(logits, range(len(prompts)), ids.shape[1] - width)
        return torch.full_like(logits, -torch.inf).scatter(1, tokens[:, None], 0.0)

    # The model's own settings may block words, which would hide what it knows.
    own, model.generation_config = model.generation_config, GenerationConfig()
    output = model.generate(
        **inputs,
        max_new_tokens=max_tokens,
        do_sample=False,
        num_beams=1,
        logits_processor=[force],
        eos_token_id=stop_ids,
        pad_token_id=stop_ids[0],
        synced_gpus=False,
    )
    model.generation_config = own
    return output[:, width:].tolist()


def chooser(temperature: float, draws: Tensor, banned: Sequence[int]) -> Chooser:
    """Greedy at temperature 0.

    `draws` has a uniform number for each row and step, so no reply depends on its batch.
    """

    def choose(logits: Tensor, rows: Sequence[int], step: int) -> Tensor:
        logits[:, list(banned)] = -torch.inf
        if not temperature:
            return logits.argmax(-1)
        top = logits.topk(min(_TOP_K, logits.shape[-1]))
        cdf = (top.values.cpu() / temperature).softmax(-1).nan_to_num(1.0).cumsum(-1)
        picks = (cdf < draws[list(rows), step, None] * cdf[:, -1:]).sum(-1, keepdim=True)
        return top.indices.gather(1, picks.to(logits.device))[:, 0]

    return choose


def batches(
    prompts: Sequence[Tokens], max_tokens: int, cache_tokens: int, most_rows: int
) -> Iterator[list[int]]:
    """Group prompts with similar prefixes into batches that fit in the key-value cache."""
    batch: list[int] = []
    longest = 0
    for index in sorted(range(len(prompts)), key=prompts.__getitem__):
        prompt = prompts[index]
        if batch:
            own = max(longest, len(prompt)) - shared_length([prompts[batch[0]], prompt])
            if (len(batch) + 1) * (own + max_tokens) > cache_tokens or len(batch) == most_rows:
                yield batch
                batch, longest = [], 0
        batch.append(index)
        longest = max(longest, len(prompt))
    if batch:
        yield batch


def generate_shared(
    model: Any,
    prompts: Sequence[Tokens],
    max_tokens: int,
    choose: Chooser,
    finished: Callable[[int, list[int]], bool],
    pack_tokens: int,
) -> list[list[int]]:
    """A row leaves the batch as soon as `finished(row, its tokens)`."""
    decoder = SharedPrefixDecoder(model, prompts, max_tokens)
    replies: list[list[int]] = [[] for _ in prompts]
    active = list(range(len(prompts)))
    logits = decoder.start(pack_tokens)
    for step in range(max_tokens):
        tokens = choose(logits, active, step)
        for row, token in zip(active, tokens.tolist(), strict=True):
            replies[row].append(token)
        unfinished = [slot for slot, row in enumerate(active) if not finished(row, replies[row])]
        if not unfinished or step == max_tokens - 1:
            break
        if len(unfinished) < len(active):
            order = decoder.retain(unfinished)
            active, tokens = [active[slot] for slot in order], tokens[order]
        logits = decoder.step(tokens)
    return replies
