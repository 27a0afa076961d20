"""Lay rows out for one pass of a model, and run it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from unlearner.models.architecture import blocks
from unlearner.models.encoding import Encoded
from unlearner.models.fast.attention import Attend, TreeAttention, attending
from unlearner.models.fast.packing import PrefixTree, padded
from unlearner.models.hooks import bypassed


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
