"""Fix an adapter's input factor, so that it responds to the forget text and not to other text.

For each adapted matrix, the adapter reads the input directions whose energy is highest on the
forget text relative to the retain text: the top generalised eigenvectors of the two second-moment
matrices. Those are frozen, and training changes only the adapter's output factor.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearner.methods.base import Rank, Trained
from unlearner.models import LM, Encoded
from unlearner.models.architecture import inner_blocks, input_width, projections
from unlearner.models.budget import MemoryNeeds
from unlearner.models.distributed import Ranks
from unlearner.training.least_squares import without_outliers

_MAX_BLOCK_WIDTH = 2560
"""The second moment of a wider input is block-diagonal, so that its memory grows linearly."""
_MAX_MOMENT_BYTES = 2_000_000_000
"""The memory for all second moments. A large model gets narrower blocks to fit in it."""
_RIDGE = 0.1
"""Added to the retain moment's diagonal, as a share of its mean, so that it can be inverted."""
_SKETCH_SIZE = 256
"""The number of random vectors in the sketch that replaces the forget text's second moment."""
_FULL_RATE_DIRECTIONS = 8
"""This many of the best directions have full length. The others are shorter, and learn slower."""
_INPUT_GAIN = 0.25
"""Each direction's response to retain text, as a share of the matrix's typical output."""


class SubspaceMethod(Trained):
    """Trains an adapter that reads only the directions that separate forget from retain text."""

    name = "default"
    rank: Rank = 32

    def needs(self, outline: Any) -> MemoryNeeds:
        if self.tune == "full":
            return super().needs(outline)
        widths = _input_widths(outline)
        widest = _block_width(widths)
        moment_bytes = 4 * sum(width * min(width, widest) for width in widths.values())
        return MemoryNeeds(outline, preparation=moment_bytes)

    @contextmanager
    def unfreezing(
        self, lm: LM, seed: int, forget: Sequence[Sequence[Encoded]], has_retain: bool
    ) -> Iterator[None]:
        """Run the model on the retain text inside this context. On exit, it is ready to train.

        Of the `forget` rows, only the positions that predict scored tokens are used. Without retain
        text, the adapter is a plain one.
        """
        widths = _input_widths(lm.model) if self.tune == "lora" and has_retain else {}
        widest = _block_width(widths)
        matrices = {n: _InputStatistics(seed, w, widest, lm.device) for n, w in widths.items()}
        with _hooked(lm, matrices, _InputStatistics.add_retain):
            yield
        # A matrix that is left out keeps a plain adapter.
        matrices = {name: matrix for name, matrix in matrices.items() if matrix.whiten(lm.ranks)}

        @torch.no_grad()
        def read(some: list[int]) -> None:
            laid_out = lm.arrange([row for at in some for row in forget[at]])
            with _hooked(lm, matrices, _InputStatistics.add_forget, sorted(set(laid_out.scored))):
                laid_out.logits(lm.model, [0])

        if matrices:
            list(lm.divided(list(lm.passes(forget)), read))
        self.unfreeze(lm, seed)
        while matrices:
            name, matrix = matrices.popitem()
            lm.ranks.total(matrix.sketch)
            weight = lm.model.get_submodule(name).lora_A["default"].weight.requires_grad_(False)
            # An eigenvector's sign may differ from one processor to the next.
            rows = lm.ranks.on_leader(partial(matrix.input_factor, len(weight)))
            weight.zero_()[: len(rows)] = rows


class _InputStatistics:
    """The statistics of one matrix's inputs."""

    def __init__(self, seed: int, width: int, widest: int, device: torch.device) -> None:
        self._seed, self._width = seed, width
        self._count = count = -(-width // widest)
        size = -(-width // count)
        self._moment: Any = torch.zeros(count, size, size, device=device)
        self._counts = torch.zeros(3, device=device)
        """The number of tokens, the number of passes, and the sum of each pass's output scale."""

    def add_retain(self, inputs: Tensor, outputs: Tensor) -> None:
        blocks = _in_blocks(inputs, self._count)
        self._moment.baddbmm_(blocks.mT, blocks)
        scale = float(outputs.float().norm(dim=-1).median()) / outputs.shape[-1] ** 0.5
        self._counts += self._counts.new_tensor([blocks.shape[1], 1, scale])

    def whiten(self, ranks: Ranks) -> bool:
        """Factorise the retain moment. Returns False if the matrix was never called.

        That happens because some layers read a matrix's weight without calling its module.
        """
        tokens, passes, scales = ranks.total(self._counts).tolist()
        if not tokens:
            return False
        self._output_scale = scales / passes
        moment = ranks.total(self._moment).cpu().div_(tokens)
        diagonal = moment.diagonal(dim1=1, dim2=2)
        diagonal += _RIDGE * diagonal.mean() + 1e-12
        self._cholesky, self._moment = torch.linalg.cholesky(moment), None
        self._projection = self._solved(self._random(), transposed=True).to(self._counts.device)
        self.sketch = torch.zeros(self._projection.shape, device=self._projection.device)
        return True

    def add_forget(self, inputs: Tensor, outputs: Tensor) -> None:
        blocks = _in_blocks(inputs, self._count)
        self.sketch += blocks.mT @ (blocks @ self._projection).sum(0)

    def input_factor(self, rank: int) -> Tensor:
        """The rows of the adapter's input factor."""
        # Nyström's method: the whitened second moment's top eigenvectors, from one sketch of it.
        sketch = self._solved(self.sketch.cpu(), transposed=False).flatten(0, 1)
        values, vectors = torch.linalg.eigh(self._random().flatten(0, 1).T @ sketch)
        factor = sketch @ (vectors * values.clamp_min(1e-5 * values[-1]).rsqrt())
        ratios, vectors = (part[..., -rank:] for part in torch.linalg.eigh(factor.T @ factor))
        full_rate_ratio = ratios[-min(_FULL_RATE_DIRECTIONS, len(ratios))]
        rate = (ratios.clamp_min(0) / full_rate_ratio).sqrt().clamp_max(1)
        top = nn.functional.normalize(factor @ vectors, dim=0) * rate.nan_to_num(0)
        directions = self._solved(top.view(*self._cholesky.shape[:2], -1), transposed=True)
        return _INPUT_GAIN * self._output_scale * directions.flatten(0, 1)[: self._width].T

    def _random(self) -> Tensor:
        blocks, size, _ = self._cholesky.shape
        generator = torch.Generator().manual_seed(self._seed)
        return torch.randn(blocks, size, min(_SKETCH_SIZE, blocks * size), generator=generator)

    def _solved(self, values: Tensor, *, transposed: bool) -> Tensor:
        factor = self._cholesky.mT if transposed else self._cholesky
        return torch.linalg.solve_triangular(factor, values, upper=transposed)


def _hooked(
    lm: LM,
    matrices: dict[str, _InputStatistics],
    record: Callable[..., None],
    where: Any = slice(None),
) -> ExitStack:
    def hook(matrix: _InputStatistics, _: nn.Module, args: tuple[Tensor], output: Tensor) -> None:
        if not lm.is_idling:
            with torch.autocast(output.device.type, enabled=False):
                record(matrix, args[0].flatten(0, -2)[where].float(), output)

    hooks = ExitStack()
    for name, matrix in matrices.items():
        module = lm.model.get_submodule(name)
        hooks.enter_context(module.register_forward_hook(partial(hook, matrix)))
    return hooks


def _input_widths(model: Any) -> dict[str, int]:
    """By name, for the adapted matrices that are modules. The others keep a plain adapter."""
    matrices = projections(model, inner_blocks(model))
    return {name: input_width(m) for name, m in matrices.items() if isinstance(m, nn.Module)}


def _block_width(widths: dict[str, int]) -> int:
    affordable = _MAX_MOMENT_BYTES // (4 * max(sum(widths.values()), 1))
    return max(min(_MAX_BLOCK_WIDTH, affordable), _SKETCH_SIZE)


def _in_blocks(inputs: Tensor, count: int) -> Tensor:
    """The inputs with capped norms, in the shape (block, token, feature)."""
    inputs = nn.functional.pad(without_outliers(inputs), (0, -inputs.shape[-1] % count))
    return inputs.unflatten(-1, (count, -1)).transpose(0, 1)
