"""A low-rank change to some of a model's matrices, which can grow by a few directions at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from unlearner.models.adapters import add_lora
from unlearner.models.architecture import input_width, output_width
from unlearner.models.lm import LM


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
