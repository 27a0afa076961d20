"""Refuse a base that a model was plainly not fine-tuned from. No model is loaded for it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import cosine_similarity

from unlearner.core.errors import InputError
from unlearner.models.architecture import blocks
from unlearner.models.checkpoints.loading import Checkpoint
from unlearner.models.checkpoints.weights import quantisation

_LEAST_SIMILARITY = 0.7
"""Of two matrices, as a cosine. Fine-tuning leaves over 0.95, and unrelated training about 0."""
_COMPARED = 8
"""Matrices, spread over the blocks."""


def require_ancestor(base: Checkpoint, model: Checkpoint) -> None:
    name = model.name or "the model"
    refusal = f"{base.name} is not the base that {name} was fine-tuned from"
    shapes = [
        [w.shape for w in blocks(c.outline).parameters() if w.ndim > 1] for c in (base, model)
    ]
    if model.source and shapes[0] != shapes[1]:
        raise InputError(f"{refusal}: their architectures differ.")
    if base.digest() == model.digest():
        raise InputError(f"{refusal}: it is that model itself.")
    if any(c.source and quantisation(c.source.root) for c in (base, model)):
        return
    theirs, ours = _matrices(base), _matrices(model)
    names = sorted(theirs.keys() & ours.keys())
    for key in names[:: max(len(names) // _COMPARED, 1)]:
        before, after = (side[key]().detach().cpu().flatten().float() for side in (theirs, ours))
        if before.shape != after.shape or cosine_similarity(before, after, 0) < _LEAST_SIMILARITY:
            raise InputError(f"{refusal}: their weights are unrelated.")


def _matrices(model: Checkpoint) -> dict[str, Callable[[], Tensor]]:
    """A function that reads each matrix of the blocks, by its name from the block's number on."""
    readers: dict[str, Callable[[], Tensor]] = {}
    if model.source is None:
        for name, weight in blocks(model.outline).named_parameters():
            if weight.ndim == 2:
                readers[name.replace(".base_layer", "")] = weight.detach
        return readers
    model.source.fetch_weights()
    for path in model.source.root.folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118  (it is no dict)
                parts = name.split(".")
                first = next((at for at, part in enumerate(parts) if part.isdecimal()), None)
                if first is not None and len(file.get_slice(name).get_shape()) == 2:
                    readers[".".join(parts[first:])] = partial(_read, path, name)
    return readers


def _read(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)
