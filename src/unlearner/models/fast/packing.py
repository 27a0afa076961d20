"""Merge token sequences into one prefix tree, so that shared tokens are computed once."""

import math
from collections.abc import Iterator, Sequence
from os.path import commonprefix

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Tokens = tuple[int, ...]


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
