"""Undo a fine-tune's change to each matrix, in the input directions of the rows to forget.

Let D be a matrix's change from the base, and F and R the mean second moments of its inputs on the
forget rows and on the retained rows. Least squares for "the base's outputs on the one, and the
tuned outputs on the other" gives the change −D wF (R + wF)⁻¹, where w weighs the forget rows. Once
R is whitened, F's eigenvectors diagonalise that. Only those with the largest eigenvalues are kept:
they are particular to the forget rows, and the others would harm rows outside the sample.

A text's first token counts towards R and never towards F. It is the attention sink: its activations
are enormous, in directions that no other token uses, and every later token depends on them. Left
out of R, those directions would be amplified by the whitening, and the edit would ruin every text.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from unlearner.models import LM, Encoded
from unlearner.models.adapters import LowRankEdit
from unlearner.models.architecture import (
    input_width,
    linear_layers,
    output_first,
    output_width,
    text_config,
)
from unlearner.models.budget import MemoryNeeds
from unlearner.models.distributed import whole
from unlearner.models.hooks import on_inputs
from unlearner.training.least_squares import InputMoment, particular_directions
from unlearner.training.trainer import Run

_RIDGE = 0.01
"""As a share of R's mean diagonal."""
_GROUP_BYTES = 1e9
"""The second moments of as many blocks as fit in this are gathered in one pass."""
_STEP_SCALE = 0.3
"""A unit of the learning rate, as a share of what the fine-tuning changed."""
_USUAL_CHANGE = 0.15
"""Without a base, the share of a matrix's output that is taken to come from the fine-tuning."""


def with_rewind(needs: MemoryNeeds, rank: int) -> MemoryNeeds:
    """Add the most memory that the solver takes, and that of an edit of this rank."""
    model = needs.outline
    layers = [linear_layers(model, block) for block in range(text_config(model).num_hidden_layers)]
    matrices = [matrix for some in layers for matrix in some.values()]
    widest = max(map(input_width, matrices), default=0)
    each = [_moment_bytes(some) for some in layers]
    # A product, a Cholesky factor and an eigendecomposition are each as large as a second moment.
    solver = int(max(min(sum(each), _GROUP_BYTES), *each) + 3 * 4 * widest**2)
    # A writer has a gradient and two moments of the optimiser, and a reader has none.
    shapes = ((input_width(matrix), output_width(matrix)) for matrix in matrices)
    numbers = sum(min(rank, inputs) * (inputs + 4 * outputs) for inputs, outputs in shapes)
    return replace(needs, preparation=solver, edit=4 * numbers)


def _moment_bytes(layers: dict[str, Any]) -> int:
    """Of F and R. Attention's three input matrices share one input, and so do the MLP's two."""
    shared = ("k_proj", "v_proj", "up_proj")
    return sum(8 * input_width(m) ** 2 for name, m in layers.items() if not name.endswith(shared))


class Rewinder:
    """Without a base it finds the same directions, and leaves what they write to training."""

    def __init__(self, lm: LM, run: Run) -> None:
        self._lm, self._base, self._progress = lm, run.base, run.progress
        self._names = {module: name for name, module in lm.model.named_modules()}
        layers = {block: linear_layers(lm.model, block) for block in range(lm.depth)}
        self._matrices = {
            block: [matrix for matrix in some.values() if self._change(matrix).any()]
            for block, some in layers.items()
        }
        self._groups: list[list[int]] = [[]]
        for block in filter(self._matrices.get, layers):
            size = sum(_moment_bytes(layers[index]) for index in [*self._groups[-1], block])
            if self._groups[-1] and size > _GROUP_BYTES:
                self._groups.append([])
            self._groups[-1].append(block)
        self.edit = LowRankEdit(lm)

    @property
    def has_matrices(self) -> bool:
        return any(self._matrices.values())

    @torch.no_grad()
    def rewind(
        self, forget: Sequence[Encoded], retain: Sequence[Encoded], weight: float, rank: int
    ) -> None:
        """Edit each matrix in `rank` directions."""
        for group in self._progress.track("Undoing the fine-tuning", self._groups):
            own = self._moments(forget, group, with_first_tokens=False)
            usual = self._moments(retain, group, with_first_tokens=True)
            for sharing in list(own):
                found = particular_directions(own.pop(sharing), usual.pop(sharing), _RIDGE, rank)
                for matrix in sharing:
                    self._extend(matrix, *found, weight)

    def _extend(
        self, matrix: Any, ratios: Tensor, readers: Tensor, patterns: Tensor, weight: float
    ) -> None:
        learnt = self._change(matrix) @ patterns
        scale = (_STEP_SCALE * learnt.pow(2).mean().sqrt()).clamp_min(1e-8)
        writers = torch.zeros_like(learnt)
        if self._base:
            writers = -learnt * weight * ratios / (1 + weight * ratios)
        self.edit.extend(matrix, readers * scale, writers.T / scale, is_trained=True)

    def _change(self, matrix: Any) -> Tensor:
        if self._base:
            return self._base.change(self._names[matrix], matrix)
        if matrix.weight.dtype == torch.uint8:
            # Packed four-bit weights can only be read through the layer itself.
            identity = torch.eye(input_width(matrix), device=matrix.weight.device)
            return _USUAL_CHANGE * matrix.forward(identity).T.float()
        return _USUAL_CHANGE * whole(output_first(matrix).detach()).float()

    def _moments(
        self, rows: Sequence[Encoded], group: Sequence[int], *, with_first_tokens: bool
    ) -> dict[tuple[Any, ...], InputMoment]:
        """The inputs of these blocks' matrices. Those that read the same input share an entry."""
        lm, moments = self._lm, dict[Any, InputMoment]()
        sharing: dict[Any, dict[Any, None]] = {}
        latest: list[Any] = [None, None]
        positions: list[int] = []

        def note(matrix: Any, inputs: Tensor) -> None:
            if inputs is not latest[0]:
                latest[:] = inputs, matrix
                moments.setdefault(matrix, InputMoment()).add(inputs.flatten(0, -2)[positions])
            sharing.setdefault(latest[1], {})[matrix] = None

        with on_inputs([matrix for block in group for matrix in self._matrices[block]], note):
            for pack in lm.row_packs(rows):
                laid_out = lm.arrange(pack)
                positions[:] = sorted({at for path in laid_out.paths for at in path[1:] or path})
                if with_first_tokens:
                    positions += [path[0] for path in laid_out.paths]
                lm.run_blocks(laid_out, group[-1:])
        return {tuple(sharing[first]): moment for first, moment in moments.items()}
