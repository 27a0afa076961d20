"""Find the parts of a model: its language model, blocks, matrices and experts."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Matrices = Literal["mlp", "qv", "qv+mlp", "all"]

_QUERY_VALUE = ("q_proj", "v_proj", "qkv_proj", "c_attn", "query_key_value")
_MLP_NAMES = ("mlp", "feed_forward", "ffn", "fc1", "fc2")
_UNCALLED = ("mixer.out_proj", "mixer.dt_proj")
"""State-space mixers read these weights without calling them, so PEFT refuses them."""
_OUTPUT_NAMES = ("down_proj", "c_proj", "fc2", "dense_4h_to_h", "w2", "o_proj", "out_proj", "dense")
_WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")
_UNLIMITED = 1 << 30
"""Stands for a length that the model's settings do not limit."""
_ACTIVATION_SETTINGS = ("hidden_act", "hidden_activation", "activation_function")
_NORMS_AFTER = ("post_feedforward_layernorm", "post_mlp_layernorm")


class Neurons(NamedTuple):
    """The full names of a dense MLP's matrices."""

    gate: str
    """The matrix whose rows decide whether each neuron is active."""
    up: str
    """Empty if the MLP is not gated. If it equals `gate`, its rows are the second half."""
    down: str


def text_config(model: Any) -> Any:
    """The language model's settings, which a multimodal model nests within its own."""
    return model.config.get_text_config()


def largest_setting(model: Any, name: str) -> int:
    """The largest value of a setting that can differ between blocks, or 0 if it is absent."""
    config = text_config(model)
    layers = config.per_layer_config if getattr(config, "is_heterogeneous", False) else [config]
    return max(getattr(layer, name, None) or 0 for layer in layers)


def context_length(model: Any) -> int:
    return getattr(text_config(model), "max_position_embeddings", None) or _UNLIMITED


def attention_window(model: Any) -> int:
    return min(getattr(text_config(model), name, None) or _UNLIMITED for name in _WINDOWS)


def is_multimodal(model: Any) -> bool:
    return text_config(model) is not model.config


def language_tower(model: Any) -> list[nn.Module]:
    """The modules that text passes through."""
    return [model.get_decoder(), *ends(model)] if is_multimodal(model) else [model]


def ends(model: Any) -> tuple[Any, Any]:
    """The embeddings and the vocabulary head."""
    return model.get_input_embeddings(), model.get_output_embeddings()


def blocks(model: Any) -> nn.ModuleList:
    lists = (m for m in model.get_decoder().modules() if isinstance(m, nn.ModuleList))
    return next(layers for layers in lists if len(layers) == text_config(model).num_hidden_layers)


def inner_blocks(model: Any) -> range:
    """All blocks but the first and the last, where a change affects every prompt alike."""
    count = len(blocks(model))
    return range(1, count - 1) if count > 3 else range(count)


def projections(model: Any, indices: Iterable[int], which: str = "mlp") -> dict[str, Any]:
    """Select matrices of some blocks, and return them by full name.

    Args:
        model: A Transformers model.
        indices: The numbers of the blocks.
        which: One of `Matrices`, or "down" for the last matrix of each MLP. A block without that
            kind of matrix gives all that it has. Fused experts are returned as parameters.
    """

    def is_wanted(name: str) -> bool:
        is_mlp = name.startswith(_MLP_NAMES) and not name.endswith(("gate_proj", "gate", "router"))
        wants_mlp = "mlp" in which or which == "down"
        return (wants_mlp and is_mlp) or ("qv" in which and name.endswith(_QUERY_VALUE))

    names = {part: name for name, part in (*model.named_modules(), *model.named_parameters())}
    chosen: list[Any] = []
    for index in indices:
        matrices = {
            name: module
            for name, module in blocks(model)[index].named_modules()
            if isinstance(module, nn.Linear | Conv1D) and not name.endswith(_UNCALLED)
        }
        wanted = [matrices[name] for name in filter(is_wanted, matrices)] or [*matrices.values()]
        experts = list(_fused(blocks(model)[index])) if which != "qv" else []
        if which == "down":
            is_dense = any(map(is_wanted, matrices)) or not experts
            wanted, experts = wanted[-1:] if is_dense else [], experts[-1:]
        chosen += wanted + [weight for _, weight in experts]
    return {names[part]: part for part in chosen}


def neurons(model: Any, block: int) -> Neurons | None:
    """The block's MLP, if it is dense, has a ReLU-like activation, and has no norm after it."""
    layer, config = blocks(model)[block], text_config(model)
    kind = str(next(filter(None, (getattr(config, s, None) for s in _ACTIVATION_SETTINGS)), "gelu"))
    is_relu_like = kind == "relu" or kind.startswith(("silu", "swish", "gelu"))
    mlp = getattr(layer, "mlp", None)
    if mlp is None or not is_relu_like or any(hasattr(layer, norm) for norm in _NORMS_AFTER):
        return None
    path = next(name for name, module in model.named_modules() if module is mlp)
    match [name for name, part in mlp.named_children() if any(True for _ in part.parameters())]:
        case ["gate_proj", "up_proj", "down_proj"]:
            return Neurons(f"{path}.gate_proj", f"{path}.up_proj", f"{path}.down_proj")
        case ["gate_up_proj", "down_proj"]:
            return Neurons(f"{path}.gate_up_proj", f"{path}.gate_up_proj", f"{path}.down_proj")
        case ["c_fc" | "fc1" | "dense_h_to_4h" as first, second]:
            return Neurons(f"{path}.{first}", "", f"{path}.{second}")
    return None


def linear_layers(model: Any, block: int) -> dict[str, Any]:
    """The block's linear layers that see every token, by names that start with its number."""
    return {
        f"{block}.{name}": module
        for name, module in blocks(model)[block].named_modules()
        if isinstance(module, nn.Linear | Conv1D)
        and not name.endswith((*_UNCALLED, "router", ".gate"))
        and ".experts." not in name
    }


def output_matrix(model: Any, block: int) -> Any | None:
    """The block's last linear layer that writes to the residual stream, if it has one.

    That is the MLP's down projection or, in a mixture without a shared expert, the attention's.
    """
    width = text_config(model).hidden_size
    writers = [
        module
        for name, module in linear_layers(model, block).items()
        if output_width(module) == width and name.endswith(_OUTPUT_NAMES)
    ]
    return writers[-1] if writers else None


def output_norm(model: Any, block: int) -> nn.Module | None:
    """The norm that some families, such as Gemma 2, apply to the MLP's output."""
    layer = blocks(model)[block]
    return next((getattr(layer, name) for name in _NORMS_AFTER if hasattr(layer, name)), None)


def final_norm(model: Any) -> Any | None:
    """The norm between the last block and the vocabulary head, if it has weights."""
    norms = [part for part in model.get_decoder().children() if "Norm" in type(part).__name__]
    return norms[-1] if norms and getattr(norms[-1], "weight", None) is not None else None


def output_width(matrix: Any) -> int:
    return matrix.nf if isinstance(matrix, Conv1D) else matrix.out_features


def input_width(matrix: Any) -> int:
    return matrix.nx if isinstance(matrix, Conv1D) else matrix.in_features


def output_first(matrix: Any) -> Tensor:
    """The weight, viewed with the shape (outputs, inputs)."""
    return matrix.weight.T if isinstance(matrix, Conv1D) else matrix.weight


def expert_weights(model: Any) -> dict[str, Tensor]:
    """The fused experts' parameters by full name, viewed as (experts, outputs, inputs)."""

    def is_input_first(experts: nn.Module) -> bool:
        # Llama 4's are laid out as gpt-oss's are, but do not say so.
        return getattr(experts, "is_transposed", type(experts).__name__ == "Llama4TextExperts")

    names = {weight: name for name, weight in model.named_parameters()}
    return {
        names[weight]: weight.detach().mT if is_input_first(module) else weight.detach()
        for module, weight in _fused(blocks(model))
    }


def _fused(part: nn.Module) -> Iterator[tuple[nn.Module, nn.Parameter]]:
    for module in part.modules():
        for weight in module.parameters(recurse=False):
            if weight.ndim == 3 and min(weight.shape) > 1 and not isinstance(module, nn.Conv1d):
                yield module, weight


def weight_matrices(model: Any) -> Iterator[Tensor]:
    """The weight of each linear layer and expert in the blocks, viewed as (outputs, inputs)."""
    for module in blocks(model).modules():
        if isinstance(module, nn.Linear | Conv1D):
            yield output_first(module)
    for fused in expert_weights(model).values():
        yield from fused
