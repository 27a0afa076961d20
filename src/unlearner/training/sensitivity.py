"""Which tokens and which weights a set of rows depends on."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unlearner.models import LM, Encoded
from unlearner.training.batch import Batch


def embedding_gradients(lm: LM, rows: Sequence[Encoded]) -> dict[int, float]:
    """By token, the mean norm of the loss's gradient at its input embedding."""
    caught: list[Tensor] = []

    def catch(_module: object, _inputs: object, output: Tensor) -> Tensor:
        caught.append(output.detach().requires_grad_(True))
        return caught[-1].clone()

    norms: dict[int, list[float]] = {}
    for pack in lm.row_packs(rows):
        batch = Batch(lm, [(row,) for row in pack])
        with lm.model.get_input_embeddings().register_forward_hook(catch):
            loss = -batch.mean(batch.logprobs).sum()
        sizes = torch.autograd.grad(loss, caught.pop())[0].norm(dim=-1).flatten().tolist()
        for row, path in zip(batch.rows, lm.arrange(batch.rows).paths, strict=True):
            for at in row.scored[:-1]:
                norms.setdefault(row.ids[at], []).append(sizes[path[at]])
    return {token: sum(values) / len(values) for token, values in norms.items()}


@dataclass(frozen=True)
class Fisher:
    """The diagonal: each weight's mean squared gradient, over single rows."""

    values: dict[str, Tensor]
    by_group: dict[int, Tensor]
    """For each group of tokens that occurs, every matrix's mean value from those tokens alone."""


def fisher(
    lm: LM, weights: dict[str, Tensor], rows: Sequence[Encoded], groups: Sequence[Tensor]
) -> Fisher:
    """`groups` numbers each scored token of each row."""
    tensors = list(weights.values())
    squares = [torch.zeros_like(weight) for weight in tensors]
    seen: dict[int, list[Tensor]] = {}
    for row, own in zip(rows, groups, strict=True):
        # Unlike `batch.logprobs`, this can be differentiated more than once.
        batch = Batch(lm, [(row,)])
        losses = cross_entropy(batch.logits, batch.targets, reduction="none")
        totals = [torch.zeros_like(weight) for weight in tensors]
        for group in own.unique().tolist():
            chosen = losses[own == group]
            parts = torch.autograd.grad(
                chosen.mean(), tensors, retain_graph=True, materialize_grads=True
            )
            seen.setdefault(group, []).append(torch.stack([p.square().mean() for p in parts]))
            for total, part in zip(totals, parts, strict=True):
                total += part * len(chosen) / len(losses)
        for square, total in zip(squares, totals, strict=True):
            square += total.square() / len(rows)
    by_group = {group: torch.stack(values).mean(0) for group, values in seen.items()}
    return Fisher(dict(zip(weights, squares, strict=True)), by_group)
