"""Test, on a few tokens, which shortcuts give the same results as a padded batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from unlearner.models.architecture import blocks
from unlearner.models.encoding import CachedBlockOutputs, Encoded
from unlearner.models.fast.decoding import SharedPrefixDecoder
from unlearner.models.fast.passes import PackedPass, as_masked_tree, as_padded, as_tree, pick
from unlearner.models.store import Store

Layout = Callable[[Sequence[Encoded], torch.device], PackedPass]

_TOLERANCE = 1e-3
"""The largest error in a shortcut's logits, as a share of their standard deviation."""
_ROWS = (Encoded((5, 6, 7, 8, 9, 10), (4, 5)), Encoded((5, 6, 11, 12, 13), (3, 4)))
# How a model without support for 4-D masks or for a foreign attention function fails.
_UNSUPPORTED = (RuntimeError, ValueError, TypeError, LookupError, AssertionError, StopIteration)


@dataclass(frozen=True)
class Abilities:
    """The shortcuts that a model supports."""

    layout: Layout
    shares_prefix: bool
    """Whether generation can use `SharedPrefixDecoder`."""
    skips_blocks: bool
    """Whether a pass can start from a block's cached output."""

    @classmethod
    @torch.no_grad()
    def of(cls, model: Any, *, sharded: bool) -> "Abilities":
        expected = as_padded(_ROWS, model.device).logits(model)

        def agrees(compute: Callable[[Any], Tensor]) -> bool:
            try:
                return bool((compute(model) - expected).abs().max() <= _TOLERANCE * expected.std())
            except _UNSUPPORTED:
                return False

        trees = (f for f in (as_tree, as_masked_tree) if agrees(f(_ROWS, model.device).logits))
        layout = next(trees, as_padded)
        return cls(
            layout,
            shares_prefix=layout is as_tree and agrees(_logits_by_decoder),
            skips_blocks=not sharded and agrees(_resumed),
        )


def _logits_by_decoder(model: Any) -> Tensor:
    decoder = SharedPrefixDecoder(model, [row.inputs[:-1] for row in _ROWS], 1)
    first = decoder.start(pack_tokens=64)
    second = decoder.step(torch.tensor([row.inputs[-1] for row in _ROWS], device=model.device))
    return torch.stack([first, second], dim=1).flatten(0, 1)


def _resumed(model: Any) -> Tensor:
    plain = as_padded(_ROWS, model.device)
    # Deep, since some models share keys and values between blocks.
    depth = max(len(blocks(model)) - 1, 1)
    [states] = plain.block_outputs(model, [depth - 1], stop=True)
    store = Store()
    rows = [
        replace(row, lower=CachedBlockOutputs(depth, store.put(pick(states, path))))
        for row, path in zip(_ROWS, plain.paths, strict=True)
    ]
    return replace(plain, rows=rows).logits(model)
