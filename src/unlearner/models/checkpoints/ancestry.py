"""Refuse a base that a model was clearly not fine-tuned from, without loading either."""

import re
from collections.abc import Callable
from functools import partial

from torch import Tensor
from torch.nn.functional import cosine_similarity

from unlearner.core.errors import InputError
from unlearner.models.architecture import blocks
from unlearner.models.checkpoints.loading import Checkpoint
from unlearner.models.checkpoints.weights import headers, quantisation, read_tensor

_LEAST_SIMILARITY = 0.7
"""The cosine of two matrices. It is over 0.95 after fine-tuning, and about 0 if unrelated."""
_COMPARED = 8
"""About this many matrices are compared, spread over the blocks."""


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
    """A reader for each matrix of the blocks, by a name that starts with the block's number."""
    readers: dict[str, Callable[[], Tensor]] = {}
    if model.source is None:
        for name, weight in blocks(model.outline).named_parameters():
            if weight.ndim == 2:
                readers[name.replace(".base_layer", "")] = weight.detach
        return readers
    model.source.fetch_weights()
    for path in model.source.root.folder.glob("model*.safetensors"):
        for name, tensor in headers(path).items():
            if tensor.ndim == 2 and (in_block := re.search(r"(?<![^.])\d+\..*", name)):
                readers[in_block[0]] = partial(read_tensor, path, name)
    return readers
