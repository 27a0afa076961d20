"""Where a model's language tower, blocks, matrices and experts are."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Matrices = Literal["mlp", "qv", "qv+mlp", "all"]

_QUERY_VALUE = ("q_proj", "v_proj", "qkv_proj", "c_attn", "query_key_value")
_MLP_NAMES = ("mlp", "feed_forward", "ffn", "fc1", "fc2")
_UNCALLED = ("mixer.out_proj", "mixer.dt_proj")
"""State-space mixers read these weights without calling them, so PEFT refuses them."""
_WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")
_UNLIMITED = 1 << 30


def text_config(model: Any) -> Any:
    """The language tower's settings, which a multimodal model nests within its own."""
    return model.config.get_text_config()


def context_length(model: Any) -> int:
    return getattr(text_config(model), "max_position_embeddings", None) or _UNLIMITED


def attention_window(model: Any) -> int:
    return min(getattr(text_config(model), name, None) or _UNLIMITED for name in _WINDOWS)


def ends(model: Any) -> tuple[Any, Any]:
    """The embeddings and the vocabulary head."""
    return model.get_input_embeddings(), model.get_output_embeddings()


def blocks(model: Any) -> nn.ModuleList:
    lists = (m for m in model.get_decoder().modules() if isinstance(m, nn.ModuleList))
    return next(layers for layers in lists if len(layers) == text_config(model).num_hidden_layers)


def inner_blocks(model: Any) -> range:
    """All but the first and last block, whose changes reach every prompt alike."""
    count = len(blocks(model))
    return range(1, count - 1) if count > 3 else range(count)


def projections(model: Any, indices: Iterable[int], which: str = "mlp") -> dict[str, Any]:
    """By full name, the `Matrices` of these blocks, or for "down" each MLP's last one.

    A block that has none of that kind gives all its matrices.
    """

    def is_wanted(name: str) -> bool:
        is_mlp = name.startswith(_MLP_NAMES) and not name.endswith(("gate_proj", "gate", "router"))
        wants_mlp = "mlp" in which or which == "down"
        return (wants_mlp and is_mlp) or ("qv" in which and name.endswith(_QUERY_VALUE))

    names, chosen = {module: name for name, module in model.named_modules()}, []
    for index in indices:
        matrices = {
            name: module
            for name, module in blocks(model)[index].named_modules()
            if isinstance(module, nn.Linear | Conv1D) and not name.endswith(_UNCALLED)
        }
        wanted = [matrices[name] for name in filter(is_wanted, matrices)] or [*matrices.values()]
        chosen += wanted[-1:] if which == "down" else wanted
    return {names[module]: module for module in chosen}


def input_width(matrix: Any) -> int:
    return matrix.nx if isinstance(matrix, Conv1D) else matrix.in_features


def expert_weights(model: Any) -> dict[str, Tensor]:
    """By full name, the parameters that fuse all experts, viewed as expert, output, input."""

    def is_input_first(experts: nn.Module) -> bool:
        # Llama 4's are laid out as gpt-oss's are, but do not say so.
        return getattr(experts, "is_transposed", type(experts).__name__ == "Llama4TextExperts")

    inside = set(blocks(model).modules())
    return {
        name: weight.detach().mT if is_input_first(module) else weight.detach()
        for path, module in model.named_modules()
        if module in inside and type(module).__name__.endswith("Experts")
        for name, weight in module.named_parameters(path, recurse=False)
        if weight.ndim == 3
    }


def weight_matrices(model: Any) -> Iterator[Tensor]:
    """The blocks' linear layers and each of their experts, viewed as output, input."""
    for module in blocks(model).modules():
        if isinstance(module, nn.Linear | Conv1D):
            yield module.weight.T if isinstance(module, Conv1D) else module.weight
    for fused in expert_weights(model).values():
        yield from fused
