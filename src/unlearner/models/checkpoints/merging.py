"""Make a plain model, without wrappers or adapters, that gives the same logits.

A model that the caller has loaded is copied first, and never changed.
"""

import copy
from typing import Any

import torch
from accelerate.utils import extract_model_from_parallel
from peft import PeftMixedModel, PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import AuxiliaryTrainingWrapper
from torch import Tensor, nn

from unlearner.core.errors import InputError
from unlearner.core.wording import first_line
from unlearner.models.architecture import ends, text_config
from unlearner.models.checkpoints.reading import UNREADABLE
from unlearner.models.distributed import is_shard

_LEFT_BY_WRAPPERS = ("_hf_hook", "_old_forward", "_original_forward", "hf_device_map")
_ADAPTED = (BaseTunerLayer, AuxiliaryTrainingWrapper)
_PROBE_TOKENS = 24
"""The length of the input that checks a merge. A wrong merge shows at every position."""
_TOLERANCE = 5e-3
"""As a share of the logits' spread. Rounding in float32 stays far below it."""


def unwrapped(model: Any) -> Any:
    """Remove any wrapper for compilation or parallelism, and refuse what cannot be copied."""
    model = extract_model_from_parallel(model, keep_torch_compile=False)
    if getattr(model, "is_quantized", False):
        raise InputError("The model is quantised. Give the model that it was made from.")
    if any(weight.is_meta or is_shard(weight) for weight in model.parameters()):
        raise InputError(
            "Some of the model's weights are offloaded or sharded. Give its folder or its Hugging "
            "Face id instead."
        )
    for name, config in getattr(model, "peft_config", {}).items():
        require_mergeable(config, f"The adapter {name!r}")
    return model


def independent_copy(model: Any, device: torch.device, dtype: torch.dtype | None) -> Any:
    """A copy that shares nothing with the model, and takes no memory on the model's own devices.

    Args:
        model: From `unwrapped`.
        device: Where the copy's tensors are made.
        dtype: The type of its floating-point tensors. With None, each keeps its own.
    """

    def copied(tensor: Tensor) -> Tensor:
        wanted = dtype if dtype and tensor.is_floating_point() else tensor.dtype
        values = tensor.detach().to(device, wanted, copy=True)
        return nn.Parameter(values, False) if isinstance(tensor, nn.Parameter) else values

    # `deepcopy` takes the objects in this table as copied already.
    copies: dict[int, Any] = {id(t): copied(t) for t in (*model.parameters(), *model.buffers())}
    patches = {name: _patches(module) for name, module in model.named_modules()}
    for own in patches.values():
        copies |= dict.fromkeys(map(id, own.values()))
    duplicate = copy.deepcopy(model, copies)
    for name, module in duplicate.named_modules():
        for attribute in patches[name]:
            vars(module).pop(attribute, None)
    return duplicate


def _patches(module: nn.Module) -> dict[str, Any]:
    """Accelerate, trainers and compilers put their own `forward` or `to` on a module.

    Those stay bound to the caller's module, so a copy that kept them would train its weights.
    """
    return {
        name: value
        for name, value in vars(module).items()
        if (name in _LEFT_BY_WRAPPERS and value is not None)
        or (callable(value) and hasattr(type(module), name) and not isinstance(value, type))
    }


def require_mergeable(config: Any, name: str) -> None:
    """Refuse the kinds of adapter that cannot be merged into plain weights."""
    kind = getattr(config.peft_type, "value", config.peft_type)
    if config.task_type in ("SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS"):
        task = getattr(config.task_type, "value", config.task_type)
        cause = f"was trained for the task {task}, and not to write text"
    elif config.is_prompt_learning or config.is_adaption_prompt:
        cause = f"is a prompt-tuning adapter ({kind}), which has no weights to merge"
    elif getattr(config, "alora_invocation_tokens", None):
        cause = "is an activated LoRA, which acts on some tokens only and so cannot be merged"
    elif kind in ("XLORA", "POLY") or getattr(config, "arrow_config", None):
        cause = "chooses among several adapters as it runs, and so cannot be merged"
    else:
        return
    raise InputError(f"{name} {cause}.")


def adapter_state(model: Any) -> str:
    """What decides a loaded model's output besides its tensors: which adapters act, and how."""
    parts = ("active_adapters", "disable_adapters", "merged_adapters", "scaling")
    return "".join(
        repr([getattr(layer, part, None) for part in parts])
        for layer in model.modules()
        if isinstance(layer, _ADAPTED)
    )


@torch.no_grad()
def merged(model: Any, name: str) -> Any:
    """Merge the active adapters in place, and check that the logits do not change."""
    if not any(isinstance(module, (*_ADAPTED, PeftModel)) for module in model.modules()):
        return _with_true_tying(model)
    try:
        expected = _logits(model.eval())
        plain = merged_unchecked(model, name)
        gap = (_logits(plain) - expected).abs().max()
    except InputError:
        raise
    except (*UNREADABLE, IndexError) as error:
        raise InputError(f"{name} cannot be run with its adapter: {first_line(error)}") from error
    for path, weight in plain.named_parameters():
        if not weight.sum().isfinite():
            raise InputError(f"{name} leaves part of {path} without values, or with NaN.")
    if not gap <= _TOLERANCE * expected.std():
        raise InputError(
            f"{name} cannot be merged: its logits would change by {gap:.2g}, "
            "so another model would be worked on than yours."
        )
    return _with_true_tying(plain)


@torch.no_grad()
def merged_unchecked(model: Any, name: str) -> Any:
    """The merge alone, which also works on an outline."""
    while isinstance(model, PeftModel | PeftMixedModel):
        model = model.base_model.model
    _unshare_weights(model)
    try:
        _merge_children(model)
    except (*UNREADABLE, AttributeError) as error:
        cause = first_line(error) or "PEFT has no way to merge its kind."
        raise InputError(f"{name} cannot be merged: {cause}") from error
    vars(model).pop("peft_config", None)
    # Transformers would save an adapter in place of the model, or use an adapter's names.
    if vars(model).pop("_hf_peft_config_loaded", False):
        vars(model).pop("_weight_conversions", None)
    return model


def _merge_children(parent: nn.Module) -> None:
    """PEFT's own merge ignores `disable_adapters`, and serves only a `PeftModel`."""
    child: Any
    for name, child in list(parent.named_children()):
        if isinstance(child, _ADAPTED):
            acts = not child.disable_adapters
            if unload := getattr(type(child), "unload_and_optionally_merge_module", None):
                child = unload(child, merge=acts, safe_merge=False, adapter_names=None)
            else:
                if acts:
                    child.merge()
                child = child.get_base_layer()
            setattr(parent, name, child)
        _merge_children(child)


def _unshare_weights(model: Any) -> None:
    """Copy shared weights, so that merging into a tied head does not change the embeddings."""
    seen = set()
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if id(weight) in seen:
                setattr(module, name, nn.Parameter(weight.clone(), requires_grad=False))
            seen.add(id(weight))


def _with_true_tying(model: Any) -> Any:
    """Make `tie_word_embeddings` match the weights, because servers trust that setting."""
    embedding, head = ends(model)
    configs = (model.config, text_config(model))
    if any(getattr(c, "tie_word_embeddings", False) for c in configs):
        if head.weight is embedding.weight or torch.equal(head.weight, embedding.weight):
            head.weight = embedding.weight
        else:
            for config in configs:
                config.tie_word_embeddings = False
            model.all_tied_weights_keys = model.get_expanded_tied_weights_keys(all_submodels=True)
    return model


def _logits(model: Any) -> Tensor:
    vocabulary = text_config(model).vocab_size
    ids = torch.linspace(0, vocabulary - 1, _PROBE_TOKENS, dtype=torch.float64).long()
    return model(input_ids=ids[None].to(model.device), use_cache=False).logits
