"""Two ways to step through replies: over a shared prefix, or with the model's own cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from unlearner.model.packing import PrefixTree, Tokens, packs, padded, shared_length

_ATTENTION = "unlearner_shared_prefix"
_active: ContextVar["SharedPrefixDecoder"] = ContextVar("decoder")


def logits_at(model: Any, inputs: dict[str, Tensor], where: list[int]) -> Tensor:
    """Run the model with its vocabulary head on these of the flattened positions only.

    Rows are picked on their way into the head, so that the model still applies whatever it
    does to logits afterwards, such as Gemma-2's soft cap.
    """
    head = model.get_output_embeddings()
    index = torch.tensor(where, device=model.device)
    # Unlike plain indexing, `index_select` sums the gradients of repeats in a fixed order.
    with head.register_forward_pre_hook(
        lambda _, x: x[0].flatten(0, 1).index_select(0, index)[None]
    ):
        return model(**inputs, use_cache=False).logits[0]


class SharedPrefixDecoder:
    """Holds the prompts' common opening once, and each row's own keys and values beside it.

    It stands in for the model's attention function, which is the one place where every
    architecture hands over its queries, keys and values.
    """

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
        self._reading: tuple[Tensor, ...] | None = None

    def start(self) -> Tensor:
        """Read the prompts, and return each row's logits for its first new token."""
        logits: dict[int, Tensor] = {}
        for rows in packs([[prompt] for prompt in self._prompts]):
            tree = PrefixTree([self._prompts[row] for row in rows])
            self._reading = self._destinations(rows, tree)
            last = [path[-1] for path in tree.paths]
            with self._attending():
                found = logits_at(self._model, tree.inputs(self._model.device), last)
            logits.update(zip(rows, found, strict=True))
        self._reading = None
        return torch.stack([logits[row] for row in range(len(self._prompts))])

    def step(self, tokens: Tensor) -> Tensor:
        self._filled += 1
        positions = self._positions[: len(tokens), None]
        with self._attending():
            output = self._model(input_ids=tokens[:, None], position_ids=positions, use_cache=False)
        self._positions += 1
        return output.logits[:, -1]

    def retain(self, rows: list[int]) -> list[int]:
        """Drop all other rows. Returns the old index of each row that remains, in its new order."""
        count, staying = len(rows), set(rows)
        holes = [row for row in range(count) if row not in staying]
        movers = [row for row in rows if row >= count]
        for tensor in (self._mask, self._positions, *(t for kv in self._own.values() for t in kv)):
            tensor[holes] = tensor[movers]
        moved = dict(zip(holes, movers, strict=True))
        return [moved.get(row, row) for row in range(count)]

    def attend(
        self, layer: nn.Module, query: Tensor, new: list[Tensor], mask: Any, cap: float | None
    ) -> Tensor:
        """`query` is already scaled; `new` holds this pass's keys and values."""
        rows, heads, length, width = query.shape
        groups = new[0].shape[1]
        # Query heads that share a key head become extra query rows, so no key is copied.
        query = query.reshape(rows, groups, -1, width)
        if self._reading is not None:
            self._remember(layer, new, *self._reading)
            scores = _capped(query @ new[0].mT, cap).view(rows, heads, length, length) + mask
            mixed = scores.softmax(-1).view(rows, groups, -1, length) @ new[1]
        else:
            for store, tensor in zip(self._own[layer], new, strict=True):
                store[:rows, :, self._filled - 1] = tensor[:, :, 0]
            keys, values = (store[:rows, :, : self._filled] for store in self._own[layer])
            shared_keys, shared_values = self._shared[layer]
            common = _capped(torch.einsum("rgqw,gsw->rgqs", query, shared_keys), cap)
            own = _capped(query @ keys.mT, cap) + self._mask[:rows, None, None, : self._filled]
            weights = torch.cat([common, own], dim=-1).softmax(-1)
            common, own = weights.split([self._shared_size, self._filled], dim=-1)
            mixed = torch.einsum("rgqs,gsw->rgqw", common, shared_values) + own @ values
        return mixed.reshape(rows, heads, length, -1).transpose(1, 2)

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

    def _remember(self, layer: nn.Module, new: list[Tensor], *destinations: Tensor) -> None:
        shared, nodes, rows, columns = destinations
        if layer not in self._own:
            self._shared[layer] = [tensor[0][:, shared] for tensor in new]
            self._own[layer] = [
                t.new_zeros(len(self._prompts), t.shape[1], self._capacity, t.shape[3]) for t in new
            ]
        for store, tensor in zip(self._own[layer], new, strict=True):
            store[rows, :, columns] = tensor[0][:, nodes].transpose(0, 1)

    @contextmanager
    def _attending(self) -> Iterator[None]:
        config = self._model.config
        usual, config._attn_implementation = config._attn_implementation, _ATTENTION
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)
            config._attn_implementation = usual


def _capped(scores: Tensor, cap: float | None) -> Tensor:
    return scores if cap is None else torch.tanh(scores / cap) * cap


def _attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    scaled = query * (options.get("scaling") or query.shape[-1] ** -0.5)
    return _active.get().attend(layer, scaled, [key, value], mask, options.get("softcap")), None


AttentionInterface.register(_ATTENTION, _attention)


def generate_padded(
    model: Any, prompts: Sequence[Tokens], max_tokens: int, choose: Any, stop_ids: list[int]
) -> list[list[int]]:
    """For recurrent layers, sliding windows and whatever else the shared prefix cannot serve."""
    inputs = padded(prompts, model.device, left=True)

    def force(_: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter(1, choose(logits)[:, None], 0.0)

    output = model.generate(
        **inputs,
        max_new_tokens=max_tokens,
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
        logits_processor=[force],
        eos_token_id=stop_ids,
        pad_token_id=stop_ids[0],
    )
    return output[:, inputs["input_ids"].shape[1] :].tolist()
