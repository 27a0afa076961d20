"""Low-rank changes that are trained in place of a model's weights: LoRA, and an edit that grows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from unlearner.models.architecture import inner_blocks, input_width, output_width, projections
from unlearner.models.fast.kernels import drop_copies, speed_up_adapter
from unlearner.models.lm import LM


def add_lora(lm: LM, rank: int, seed: int, matrices: dict[str, Any] | None = None) -> None:
    """Add an adapter to `matrices`, or by default to the MLPs of the inner blocks.

    PEFT edits the model in place, so `lm.model` then runs through the adapter.
    """
    matrices = matrices or projections(lm.model, inner_blocks(lm.model))
    experts = {name: w for name, w in matrices.items() if isinstance(w, torch.nn.Parameter)}
    # Each expert has its own factors, so the rank is divided among them.
    ranks = {name: max(rank // len(weight), 1) for name, weight in experts.items()}
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[name for name in matrices if name not in experts],
        target_parameters=list(experts) or None,
        rank_pattern=ranks,
        alpha_pattern={name: 2 * own for name, own in ranks.items()},
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in matrices.values()),
        task_type="CAUSAL_LM",
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        lm.adapter = get_peft_model(lm.model, config).eval()
    speed_up_adapter(lm.model)


def merge_adapter(lm: LM) -> None:
    """Fold any adapter into the weights, and freeze them, as saving and loading would."""
    if lm.adapter:
        lm.adapter.merge_and_unload()
        drop_copies(lm.model)
    lm.adapter = None
    lm.model.requires_grad_(False)


@torch.no_grad()
def scale_adapter(lm: LM, factor: float) -> None:
    """Multiply the adapter's weights, so that the factor is saved with them."""
    for name, weight in lm.model.named_parameters():
        if ".lora_B." in name:
            weight.mul_(factor)


def remove_adapter(lm: LM) -> None:
    """Discard the adapter without merging it."""
    lm.adapter.unload()
    lm.adapter = None


def trainable(lm: LM) -> dict[str, Any]:
    return {name: weight for name, weight in lm.model.named_parameters() if weight.requires_grad}


def copied(weights: dict[str, Any]) -> dict[str, Any]:
    return {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}


@torch.no_grad()
def assign(weights: dict[str, Any], values: dict[str, Any]) -> None:
    for name, value in values.items():
        weights[name].copy_(value)


class LowRankEdit:
    """Adds `inputs @ reader @ writer` to each matrix's output. Only the writers can be trained.

    The matrices themselves stay as they are, in any precision, until `into_adapter`.
    """

    def __init__(self, lm: LM) -> None:
        self._lm, self._is_active = lm, True
        self._readers: dict[Any, Tensor] = {}
        self._hooks: list[Any] = []

    def extend(self, matrix: Any, reader: Tensor, writer: Tensor, *, is_trained: bool) -> None:
        # Rounding may differ between processes, whose models must stay equal.
        agreed = self._lm.ranks.on_leader(lambda: (reader.cpu(), writer.cpu()))
        reader, writer = (factor.to(reader.device) for factor in agreed)
        if matrix in self._readers:
            reader = torch.cat([self._readers[matrix], reader], dim=1)
            writer = torch.cat([matrix.edit_writer.detach(), writer])
            is_trained = is_trained or matrix.edit_writer.requires_grad
        else:
            self._hooks.append(matrix.register_forward_hook(self._apply))
        self._readers[matrix] = reader
        matrix.edit_writer = nn.Parameter(writer.contiguous(), requires_grad=is_trained)

    def freeze(self) -> None:
        """No writer is trained, until its matrix is extended again."""
        for matrix in self._readers:
            matrix.edit_writer.requires_grad_(False)

    def snapshot(self) -> dict[Any, Tensor]:
        return {matrix: matrix.edit_writer.detach().clone() for matrix in self._readers}

    @torch.no_grad()
    def move_towards(self, snapshot: dict[Any, Tensor], share: float) -> None:
        """Go this share of the way to a snapshot. Directions that it lacks count as zero there."""
        for matrix in self._readers:
            matrix.edit_writer.mul_(1 - share)
            if (writer := snapshot.get(matrix)) is not None:
                matrix.edit_writer[: len(writer)] += share * writer

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Inside, the model is the original."""
        self._is_active = False
        try:
            yield
        finally:
            self._is_active = True

    @torch.no_grad()
    def into_adapter(self) -> None:
        """Hand the change to a LoRA adapter, which can be merged or saved as any other."""
        for hook in self._hooks:
            hook.remove()
        model = self._lm.model
        edited = {name: m for name, m in model.named_modules() if m in self._readers}
        factors = {name: self._take_factors(matrix) for name, matrix in edited.items()}
        rank = max((len(writer) for _, writer in factors.values()), default=1)
        add_lora(self._lm, rank, 0, edited)
        for name, (reader, writer) in factors.items():
            layer = model.get_submodule(name)
            layer.lora_A["default"].weight.zero_()[: len(writer)] = reader.T
            layer.lora_B["default"].weight[:, : len(writer)] = writer.T / layer.scaling["default"]

    def _take_factors(self, matrix: Any) -> tuple[Tensor, Tensor]:
        reader, writer = self._readers.pop(matrix), matrix.edit_writer.detach()
        del matrix.edit_writer
        if len(writer) <= min(input_width(matrix), output_width(matrix)):
            return reader, writer
        # Many subjects can add more directions than the matrix has.
        left, values, right = torch.linalg.svd(reader @ writer, full_matrices=False)
        return left * values, right

    def _apply(self, matrix: Any, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if not self._is_active:
            return output
        inputs = args[0] if torch.is_autocast_enabled(output.device.type) else args[0].float()
        change = inputs @ self._readers[matrix] @ matrix.edit_writer
        return output + change.to(output.dtype)
