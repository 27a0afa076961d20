"""Hook into a model's blocks: read or shift their outputs, or skip them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from unlearner.models.architecture import blocks


def on_output(block: nn.Module, change: Callable[[Tensor], Tensor]) -> RemovableHandle:
    """Pass the block's output through `change`. Use the result in a `with` to end that."""

    def hook(_: nn.Module, args: Any, output: Any) -> Any:
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    return block.register_forward_hook(hook)


def on_inputs(matrices: Iterable[nn.Module], note: Callable[[Any, Tensor], None]) -> ExitStack:
    """Inside, `note` gets each matrix that is called, and its inputs."""
    hooks = ExitStack()
    for matrix in matrices:
        hooks.enter_context(matrix.register_forward_pre_hook(lambda own, args: note(own, args[0])))
    return hooks


def steer(model: Any, layer: int, shift: Tensor) -> RemovableHandle:
    """Add `shift` to the block's output. Use the result in a `with` to remove the hook again."""
    return on_output(blocks(model)[layer], lambda states: states + shift)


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
