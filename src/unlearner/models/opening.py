"""Open whatever the user calls a model: weights, a GGUF file or a URL."""

from dataclasses import replace
from typing import Any

from unlearner.models.checkpoints.loading import Checkpoint, open_checkpoint
from unlearner.models.local import LocalModel
from unlearner.models.served.model import ServedModel, is_served, open_served

Model = LocalModel | ServedModel


def open_alone(model: Any, beside: Checkpoint | None = None) -> Model:
    """To be questioned, on the device of `beside`, and without taking turns in memory with it."""
    if is_served(model):
        return open_served(model)
    hardware = replace(beside.hardware, four_bit=False) if beside else None
    checkpoint = open_checkpoint(model, str(beside.device) if beside else None, hardware=hardware)
    return LocalModel(checkpoint, checkpoint.budget())
