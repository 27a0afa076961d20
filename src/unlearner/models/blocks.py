"""Find a model's blocks, and run only some of them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from unlearner.models.fast.attention import keeping_attention


class _Reached(Exception):
    """Ends a pass at the block whose output is wanted."""


def blocks(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    lists = (m for m in model.get_decoder().modules() if isinstance(m, nn.ModuleList))
    return next(found for found in lists if len(found) == depth)


def output_of(block: nn.Module, run: Callable[[], object], *, stop: bool) -> Tensor:
    """What the block gives during `run`. With `stop`, no later block runs."""
    caught = []

    def catch(_: nn.Module, args: Any, output: Any) -> None:
        caught.append(output[0] if isinstance(output, tuple) else output)
        if stop:
            raise _Reached

    with block.register_forward_hook(catch), suppress(_Reached):
        run()
    return caught[0]


@contextmanager
def bypassed(skipped: Iterable[nn.Module], output: Tensor) -> Iterator[None]:
    """These blocks compute nothing and return `output`.

    Feeding it in as embeddings instead would be wrong for models that scale those or add positions.
    """
    usual = {block: block.forward for block in skipped}
    for block in usual:
        block.forward = lambda *_, **__: output
    try:
        yield
    finally:
        for block, forward in usual.items():
            block.forward = forward


def recompute_activations(model: Any) -> None:
    """Transformers' own checkpointing needs training mode, which would bring dropout back."""

    def checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*args, **kwargs)
        again = keeping_attention(model, partial(forward, **kwargs))
        return checkpoint(again, *args, use_reentrant=False)

    for block in blocks(model):
        block.forward = partial(checkpointed, block.forward)
