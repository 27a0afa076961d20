"""Hook into a model's blocks: read or shift their outputs, or skip them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from unlearner.models.architecture import blocks


class _Reached(Exception):
    """Ends a pass at the last block whose output is wanted."""


def outputs_of(
    model: Any, layers: Sequence[int], run: Callable[[], object], *, stop: bool
) -> list[Tensor]:
    """Capture the outputs of these blocks during `run`. With `stop`, later blocks are skipped."""
    caught: list[Tensor] = []

    def catch(_: nn.Module, args: Any, output: Any) -> None:
        caught.append(output[0] if isinstance(output, tuple) else output)
        if stop and len(caught) == len(layers):
            raise _Reached

    with ExitStack() as hooks, suppress(_Reached):
        for layer in layers:
            hooks.enter_context(blocks(model)[layer].register_forward_hook(catch))
        run()
    return caught[: len(layers)]


def steer(model: Any, layer: int, shift: Tensor) -> RemovableHandle:
    """Add `shift` to the block's output. Use the result in a `with` to remove the hook again."""

    def add(_: nn.Module, args: Any, output: Any) -> Any:
        return (output[0] + shift, *output[1:]) if isinstance(output, tuple) else output + shift

    return blocks(model)[layer].register_forward_hook(add)


def bias_logits(model: Any, bias: Tensor) -> RemovableHandle:
    """Add `bias` to the logits. Use the result in a `with` to remove the hook again."""
    return model.get_output_embeddings().register_forward_hook(lambda _, args, out: out + bias)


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
