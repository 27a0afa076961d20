"""Measure how sensitive the loss on some rows is to each token and to each weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unlearner.models import LM, Encoded
from unlearner.training.batch import Batch


def embedding_gradients(lm: LM, rows: Sequence[Encoded]) -> dict[int, float]:
    """For each token id, the mean norm of the loss's gradient at its input embedding."""
    captured: list[Tensor] = []

    def capture(_module: object, _inputs: object, output: Tensor) -> Tensor:
        captured.append(output.detach().requires_grad_(True))
        return captured[-1].clone()

    norms: dict[int, list[float]] = {}
    for pack in lm.row_packs(rows):
        batch = Batch(lm, [(row,) for row in pack])
        with lm.model.get_input_embeddings().register_forward_hook(capture):
            loss = -batch.mean(batch.logprobs).sum()
        sizes = torch.autograd.grad(loss, captured.pop())[0].norm(dim=-1).flatten().tolist()
        for row, path in zip(batch.rows, lm.arrange(batch.rows).paths, strict=True):
            for at in row.scored[:-1]:
                norms.setdefault(row.ids[at], []).append(sizes[path[at]])
    return {token: sum(values) / len(values) for token, values in norms.items()}


@dataclass(frozen=True)
class Fisher:
    """The Fisher information's diagonal: each weight's mean squared gradient over single rows."""

    values: dict[str, Tensor]
    by_group: dict[int, Tensor]
    """For each group of tokens, every matrix's mean Fisher value from those tokens alone."""


def fisher(
    lm: LM, weights: dict[str, Tensor], rows: Sequence[Encoded], groups: Sequence[Tensor]
) -> Fisher:
    """`groups` has a tensor for each row, with the group number of each scored token."""
    tensors = list(weights.values())
    squares = [torch.zeros_like(weight) for weight in tensors]
    group_means: dict[int, list[Tensor]] = {}
    for row, row_groups in zip(rows, groups, strict=True):
        # Unlike `batch.logprobs`, this can be differentiated more than once.
        batch = Batch(lm, [(row,)])
        losses = cross_entropy(batch.logits, batch.targets, reduction="none")
        totals = [torch.zeros_like(weight) for weight in tensors]
        for group in row_groups.unique().tolist():
            chosen = losses[row_groups == group]
            parts = torch.autograd.grad(
                chosen.mean(), tensors, retain_graph=True, materialize_grads=True
            )
            group_means.setdefault(group, []).append(
                torch.stack([p.square().mean() for p in parts])
            )
            for total, part in zip(totals, parts, strict=True):
                total += part * len(chosen) / len(losses)
        for square, total in zip(squares, totals, strict=True):
            square += total.square() / len(rows)
    by_group = {group: torch.stack(values).mean(0) for group, values in group_means.items()}
    return Fisher(dict(zip(weights, squares, strict=True)), by_group)
