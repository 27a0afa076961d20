"""Solve the edit of each block in closed form, in one pass through the model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from unlearner.models import LM, Encoded
from unlearner.models.adapters import LowRankEdit
from unlearner.models.architecture import blocks, output_matrix, output_norm
from unlearner.models.fast.kernels import product
from unlearner.models.fast.passes import PackedPass
from unlearner.models.hooks import on_inputs, on_output
from unlearner.models.store import Store, Stored
from unlearner.training.least_squares import fit_reader, second_moment, without_outliers
from unlearner.training.trainer import Run

_MENTION_DEPTHS = (0.07, 0.33)
"""Where the model recognises a name from its tokens. An edit of earlier blocks also reaches names
that are spelt alike, and an edit of later ones reaches people who are alike."""
_RECALL_DEPTHS = (0.63, 1.0)
"""Where the model writes the name that it is about to say."""
_SMALLEST_GAIN = 0.05
"""Of the median. A norm that nearly silences a feature must not cause an enormous edit."""


@dataclass(frozen=True)
class TargetChange:
    """The change that one block's output should have at some positions of a pass."""

    positions: list[int]
    amounts: Tensor
    """For each position, how much of each direction to add."""
    directions: Tensor
    keys: int
    """How many of the first positions the edit is for. The others only have their drift undone."""


def mention_blocks(lm: LM) -> list[int]:
    return _blocks_between(lm, *_MENTION_DEPTHS)


def _blocks_between(lm: LM, low: float, high: float) -> list[int]:
    indices = range(math.floor(low * lm.depth), math.ceil(high * lm.depth))
    return [index for index in indices if output_matrix(lm.model, index) is not None]


def low_rank(positions: list[int], changes: Tensor, rank: int) -> TargetChange:
    """Only the changes' main directions. A separate target for each position would fit noise."""
    directions = torch.linalg.svd(changes.cpu(), full_matrices=False)[2][:rank].to(changes.device)
    return TargetChange(positions, changes @ directions.T, directions, len(positions))


class BlockSolver:
    """Holds the edit, and the inputs that each edited matrix has on general text."""

    def __init__(self, lm: LM, edit: LowRankEdit, general: Sequence[Encoded], run: Run) -> None:
        self.lm, self.edit = lm, edit
        self.mention_blocks = mention_blocks(lm)
        self.recall_blocks = _blocks_between(lm, *_RECALL_DEPTHS)
        indices = self.mention_blocks + self.recall_blocks
        self._matrices: dict[int, Any] = {at: output_matrix(lm.model, at) for at in indices}
        self._general = self._read_general(general, run)

    @torch.no_grad()
    def original_states(
        self, laid_out: PackedPass, indices: Sequence[int]
    ) -> tuple[Tensor, dict[int, Tensor]]:
        """In the original model, the input of the first of these blocks, and each one's output."""
        inputs: list[Tensor] = []

        def note(_: Any, args: tuple, keywords: dict[str, Any]) -> None:
            inputs.append(args[0] if args else keywords["hidden_states"])

        first = blocks(self.lm.model)[indices[0]]
        with self.edit.suspended(), first.register_forward_pre_hook(note, with_kwargs=True):
            outputs = self.lm.run_blocks(laid_out, indices)
        return _by_token(inputs[0]), dict(zip(indices, map(_by_token, outputs), strict=True))

    @torch.no_grad()
    def solve(
        self,
        laid_out: PackedPass,
        indices: Sequence[int],
        wanted: Callable[[int, Tensor], TargetChange],
        preserved: list[int],
        general_tokens: float,
        *,
        is_trained: bool,
    ) -> None:
        """Edit these blocks in turn. Each sees the earlier ones' changes, and adds what is missing.

        Args:
            laid_out: The rows that hold the keys and the preserved positions.
            indices: The blocks, in ascending order.
            wanted: From a block's index and its output at every position, the change to make.
            preserved: The positions of the pass at which the matrices' outputs must not change.
                One that is listed several times counts that often.
            general_tokens: How many positions of the pass the general text counts as.
            is_trained: Whether gradient steps may refine what the edit writes.
        """
        seen: dict[str, Tensor] = {}

        def note_inputs(_: Any, inputs: Tensor) -> None:
            seen["inputs"] = inputs

        def note_gain(_: Any, args: tuple, output: Tensor) -> None:
            seen["gain"] = _gain(args[0], output)

        def edit_block(index: int, states: Tensor) -> Tensor:
            with torch.autocast(states.device.type, enabled=False):
                inputs, current = _by_token(seen["inputs"]), _by_token(states)
                gain, change = seen.pop("gain", current.new_ones(1)), wanted(index, current)
                reader = self._reader(index, inputs, change, preserved, general_tokens)
                keys = change.positions[: change.keys]
                scale = _scale(reader, inputs[keys], current[keys] / gain.abs().median())
                reader, writer = reader * scale, change.directions / gain / scale
                self.edit.extend(self._matrices[index], reader, writer, is_trained=is_trained)
                added = product(inputs, reader) @ writer * gain
            return states + added.view_as(states).to(states.dtype)

        with on_inputs([self._matrices[index] for index in indices], note_inputs) as hooks:
            for index in indices:
                if norm := output_norm(self.lm.model, index):
                    hooks.enter_context(norm.register_forward_hook(note_gain))
                block = blocks(self.lm.model)[index]
                hooks.enter_context(on_output(block, partial(edit_block, index)))
            self.lm.run_blocks(laid_out, indices)

    def _reader(
        self, index: int, inputs: Tensor, change: TargetChange, preserved: list[int], weight: float
    ) -> Tensor:
        general, is_moment = self._general[index]
        usual = general.load().to(inputs.device)
        others = []
        if preserved:
            positions, counts = torch.tensor(preserved).to(inputs.device).unique(return_counts=True)
            others.append(without_outliers(inputs[positions]) * counts[:, None].sqrt())
        if is_moment:
            moment, ridge = usual.mul_(weight), float(usual.diagonal().mean())
        else:
            others.append(usual.float() * (weight / len(usual)) ** 0.5)
            moment, ridge = None, weight * float(usual.float().pow(2).mean())
        return fit_reader(inputs[change.positions], change.amounts, others, ridge, moment)

    @torch.no_grad()
    def _read_general(self, rows: Sequence[Encoded], run: Run) -> dict[int, tuple[Stored, bool]]:
        """Each matrix's inputs or, where that is smaller, their mean second moment."""
        parts: dict[Any, list[Stored]] = {matrix: [] for matrix in self._matrices.values()}
        scratch = Store()

        def note(matrix: Any, inputs: Tensor) -> None:
            parts[matrix].append(scratch.put(inputs.flatten(0, -2)[positions].bfloat16()))

        with on_inputs(parts, note):
            for pack in run.progress.track("Reading general text", self.lm.row_packs(rows)):
                laid_out = self.lm.arrange(pack)
                positions = sorted(set(laid_out.read))
                laid_out.logits(self.lm.model, [0])
        general = {}
        for index, matrix in self._matrices.items():
            inputs = torch.cat([part.load() for part in parts[matrix]]).to(self.lm.device)
            inputs = without_outliers(inputs)
            is_moment = len(inputs) > inputs.shape[1]
            kept = second_moment(inputs) / len(inputs) if is_moment else inputs.bfloat16()
            general[index] = (run.store.put(kept), is_moment)
        return general


def _scale(reader: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    """The factor that makes the first direction read as much as the outputs' usual size.

    A learning rate is then a share of that size, in every block of every model.
    """
    size = outputs.pow(2).mean(1).sqrt().median()
    return size / product(inputs, reader[:, :1]).pow(2).mean().sqrt().clamp_min(1e-3 * size)


def _by_token(states: Tensor) -> Tensor:
    return states.flatten(0, -2).float()


def _gain(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The factor by which a norm scales each feature, on average over the tokens."""
    inputs, outputs = _by_token(inputs), _by_token(outputs)
    gain = (inputs * outputs).sum(0) / inputs.pow(2).sum(0).clamp_min(1e-12)
    least = _SMALLEST_GAIN * gain.abs().median()
    return torch.where(gain.abs() < least, least, gain)
