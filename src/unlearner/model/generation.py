"""Write replies for many prompts at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from unlearner.model.decoding import SharedPrefixDecoder
from unlearner.model.packing import Tokens, shared_length

Chooser = Callable[[Tensor], Tensor]

_CACHE_TOKENS = 8192
_MOST_ROWS = 192
_TOP_K = 40


def chooser(temperature: float, seed: int, banned: Sequence[int] = ()) -> Chooser:
    """Greedy at temperature 0. Otherwise it samples on the CPU, so a seed means one thing."""
    generator = torch.Generator().manual_seed(seed)

    def choose(logits: Tensor) -> Tensor:
        logits[:, list(banned)] = -torch.inf
        if not temperature:
            return logits.argmax(-1)
        top = logits.topk(min(_TOP_K, logits.shape[-1]))
        odds = (top.values.cpu() / temperature).softmax(-1).nan_to_num(1.0)
        picks = torch.multinomial(odds, 1, generator=generator)
        return top.indices.gather(1, picks.to(logits.device))[:, 0]

    return choose


def batches(prompts: Sequence[Tokens], max_tokens: int) -> Iterator[list[int]]:
    """Indices of prompts that open alike, as many at a time as the key-value cache may hold."""
    batch: list[int] = []
    longest = 0
    for index in sorted(range(len(prompts)), key=prompts.__getitem__):
        prompt = prompts[index]
        if batch:
            own = max(longest, len(prompt)) - shared_length([prompts[batch[0]], prompt])
            if (len(batch) + 1) * (own + max_tokens) > _CACHE_TOKENS or len(batch) == _MOST_ROWS:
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
) -> list[list[int]]:
    """A row leaves the batch as soon as `finished(row, its tokens)`."""
    decoder = SharedPrefixDecoder(model, prompts, max_tokens)
    replies: list[list[int]] = [[] for _ in prompts]
    active = list(range(len(prompts)))
    logits = decoder.start()
    for left in reversed(range(max_tokens)):
        tokens = choose(logits)
        for row, token in zip(active, tokens.tolist(), strict=True):
            replies[row].append(token)
        going = [slot for slot, row in enumerate(active) if not finished(row, replies[row])]
        if not going or not left:
            break
        if len(going) < len(active):
            order = decoder.retain(going)
            active, tokens = [active[slot] for slot in order], tokens[order]
        logits = decoder.step(tokens)
    return replies
