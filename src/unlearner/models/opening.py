"""Open whatever the user calls a model: weights, a GGUF file or a URL."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearner.core.hardware import Hardware
from unlearner.models.checkpoints.loading import Checkpoint, open_checkpoint
from unlearner.models.local import LocalModel
from unlearner.models.served.model import ServedModel, is_served, open_served

Model = LocalModel | ServedModel


def open_to_question(
    model: Any,
    *,
    device: str | None = None,
    revision: str | None = None,
    hardware: Hardware | None = None,
    base: str | Path | None = None,
    served_name: str | None = None,
) -> Model:
    """Open a model for generation. It stays loaded when other models are used."""
    if is_served(model):
        return open_served(model, served_name)
    checkpoint = open_checkpoint(model, device, revision, hardware, base)
    return LocalModel(checkpoint, checkpoint.budget())


def open_alone(model: Any, beside: Checkpoint | None = None) -> Model:
    """Open a model for generation, on the same device as `beside`."""
    hardware = replace(beside.hardware, four_bit=False) if beside else None
    return open_to_question(model, device=str(beside.device) if beside else None, hardware=hardware)
