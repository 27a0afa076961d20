"""Write replies for many prompts at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from unlearner.models.fast.decoding import Chooser, SharedPrefixDecoder
from unlearner.models.fast.packing import Tokens, shared_length

_TOP_K = 40


def chooser(temperature: float, draws: Tensor, banned: Sequence[int] = ()) -> Chooser:
    """Greedy at temperature 0.

    `draws` has a uniform number for each row and step, so no reply depends on its batch.
    """

    def choose(logits: Tensor, rows: Sequence[int], step: int) -> Tensor:
        logits[:, list(banned)] = -torch.inf
        if not temperature:
            return logits.argmax(-1)
        top = logits.topk(min(_TOP_K, logits.shape[-1]))
        reach = (top.values.cpu() / temperature).softmax(-1).nan_to_num(1.0).cumsum(-1)
        picks = (reach < draws[list(rows), step, None] * reach[:, -1:]).sum(-1, keepdim=True)
        return top.indices.gather(1, picks.to(logits.device))[:, 0]

    return choose


def batches(
    prompts: Sequence[Tokens], max_tokens: int, cache_tokens: int, most_rows: int
) -> Iterator[list[int]]:
    """Indices of prompts that open alike, as many at a time as the key-value cache may hold."""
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
