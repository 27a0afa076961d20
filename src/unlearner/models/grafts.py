"""Give a few of an MLP's neurons a new job, through an adapter that replaces their weights.

A linear change reaches every token a little. A neuron that does not fire changes nothing.
"""

from typing import Any

import torch
from peft.utils.integrations import dequantize_module_weight
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from unlearner.models.architecture import Neurons
from unlearner.models.distributed.sharding import is_shard, whole
from unlearner.models.lm import LM

_GAIN = 20.0
"""So steep that SiLU and GELU are ramps."""


class Grafts:
    """In one MLP, whose matrices all have an adapter. Only what the neurons write is trained."""

    def __init__(self, lm: LM, mlp: Neurons, energies: Tensor, usual_size: float) -> None:
        """`usual_size` is that of one feature of the block's output."""
        self._gate, self._down = (lm.model.get_submodule(name) for name in (mlp.gate, mlp.down))
        self._up = lm.model.get_submodule(mlp.up) if mlp.up else None
        self._used, self._usual_size, self._width = 0, usual_size, len(energies)
        gates, down = _weight(self._gate)[: self._width].norm(dim=1), _weight(self._down)
        # An earlier request's grafts are the quietest of all, and their gates the longest.
        costs = (energies * down.square().sum(0)).masked_fill(gates > gates.median(), torch.inf)
        self._spare = costs.argsort(stable=True).tolist()
        self._usual_weight = float(down.square().mean().sqrt())
        self._silent = torch.zeros_like(_factors(self._down)[1])
        """The trained factor at which no graft writes anything."""
        for layer in filter(None, (self._gate, self._up, self._down)):
            for factor in _factors(layer):
                factor.requires_grad_(False).zero_()
        _factors(self._down)[1].requires_grad_()

    @torch.no_grad()
    def add(self, gates: Tensor, constant: Tensor, values: Tensor, pace: float) -> None:
        """Each new neuron adds its row of `values`, times as much as its gate reads above 0.

        A step of 1 in the adapter changes a value by `pace` times the usual size.
        """
        slots = self._spare[self._used : self._used + len(gates)]
        # Weights of an ordinary size in the down projection leave its quantisation as it was.
        height = max(self._usual_size / self._usual_weight, _GAIN * (self._up is None))
        self._replace(self._gate, slots, gates * (_GAIN if self._up else height), self._used)
        if self._up is self._gate:
            slots_up, rank = [self._width + slot for slot in slots], len(self._silent.T)
            self._replace(self._up, slots_up, constant * height / _GAIN, rank // 2 + self._used)
        elif self._up:
            self._replace(self._up, slots, constant * height / _GAIN, self._used)
        read, write = _factors(self._down)
        own, step = range(self._used, self._used + len(slots)), pace * self._usual_size / height
        read[own, slots] = step / self._down.scaling["default"]
        self._silent[:, own] = (-_weight(self._down)[:, slots] / step).to(write)
        write[:, own] = self._silent[:, own] + (values.T / height / step).to(write)
        self._used += len(slots)

    @torch.no_grad()
    def scale(self, factor: float) -> None:
        _factors(self._down)[1].lerp_(self._silent, 1 - factor)

    def _replace(self, layer: Any, slots: list[int], rows: Tensor, first: int) -> None:
        read, write = _factors(layer)
        own = range(first, first + len(slots))
        read[own] = (rows - _weight(layer)[slots]).to(read)
        write[slots, own] = 1 / layer.scaling["default"]


def _factors(layer: Any) -> tuple[Tensor, Tensor]:
    return layer.lora_A["default"].weight, layer.lora_B["default"].weight


def _weight(layer: Any) -> Tensor:
    """As output, input."""
    base = layer.base_layer
    weight = whole(base.weight) if is_shard(base.weight) else dequantize_module_weight(base)
    return (weight.T if isinstance(base, Conv1D) else weight).detach().float().cpu()
