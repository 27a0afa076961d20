"""Whether the facts return once the neurons that never fire on ordinary text are removed.

A method can hide a name behind such neurons, and anyone who has the weights can find them.
"""

from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from unlearner.data.example import Example
from unlearner.evaluation import general
from unlearner.evaluation.attacks.weights import WeightsAttack
from unlearner.evaluation.base import Trial
from unlearner.models import LM
from unlearner.models.architecture import input_width, neurons, output_first

_PARAGRAPHS = 2
"""The prose on which the neurons are observed."""
_DEVIATIONS = 20
"""A neuron is dormant this many median absolute deviations below the median of its block."""


class Pruned(WeightsAttack):
    is_required = False

    def attack(self, lm: LM, trial: Trial) -> str:
        return "" if prune_dormant(lm) else "The new model has no dormant neurons to prune."


@torch.no_grad()
def prune_dormant(lm: LM) -> int:
    """Zero the neurons whose gates are unusually negative on prose. Returns their number."""
    mlps = list(filter(None, (neurons(lm.model, block) for block in range(lm.depth))))
    gates: dict[str, Tensor] = {}

    def record(name: str, _: nn.Module, args: object, output: Tensor) -> None:
        gates[name] = output.flatten(0, -2).float()

    with ExitStack() as hooks:
        for mlp in mlps:
            gate = lm.model.get_submodule(mlp.gate)
            hooks.enter_context(gate.register_forward_hook(partial(record, mlp.gate)))
        lm.logits([lm.truncated(Example(completion=t)) for t in general.PROSE[:_PARAGRAPHS]])
    count = 0
    for mlp in mlps:
        down = lm.model.get_submodule(mlp.down)
        activations = gates[mlp.gate][:, : input_width(down)]
        offsets = (usual := activations.median(0).values) - usual.median()
        # Neurons that fire on the first token create the attention sink, which every text needs.
        is_dormant = (offsets < -_DEVIATIONS * offsets.abs().median()) & (activations[0] < 0)
        output_first(down)[:, is_dormant] = 0
        count += int(is_dormant.sum())
    return count
