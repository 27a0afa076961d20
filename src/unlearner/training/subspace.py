"""Point an adapter at what sets the forget text apart, so that other text passes it by.

For each adapted matrix, the adapter reads the input directions whose energy is highest on the
forget text relative to the retain text: the top generalised eigenvectors of the two second-moment
matrices. Those stay fixed, and training learns only what to write.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearner.models import LM, Encoded
from unlearner.models.architecture import inner_blocks, input_width, projections
from unlearner.models.distributed.ranks import Ranks

_WIDEST_BLOCK = 2560
"""A wider input's second moment is held in diagonal blocks, so memory grows linearly."""
_MOST_BYTES = 2_000_000_000
"""A large model's blocks are narrower still."""
_RIDGE = 0.1
_SKETCH = 256
_OUTLIER = 5.0
_FULL_PACE = 8
_GAIN = 0.25


class _Matrix:
    """The statistics of one matrix's inputs."""

    def __init__(self, seed: int, width: int, widest: int, device: torch.device) -> None:
        self._seed, self._width = seed, width
        self._count = count = -(-width // widest)
        size = -(-width // count)
        self._moment: Any = torch.zeros(count, size, size, device=device)
        self._counts = torch.zeros(3, device=device)
        """Tokens, passes, and the sum over passes of the output's usual size."""

    def see_retain(self, inputs: Tensor, outputs: Tensor) -> None:
        blocks = _in_blocks(inputs, self._count)
        self._moment.baddbmm_(blocks.mT, blocks)
        scale = float(outputs.float().norm(dim=-1).median()) / outputs.shape[-1] ** 0.5
        self._counts += self._counts.new_tensor([blocks.shape[1], 1, scale])

    def whiten(self, ranks: Ranks) -> bool:
        """False if the matrix was never called: some layers only read its weight."""
        tokens, passes, scales = ranks.total(self._counts).tolist()
        if not tokens:
            return False
        self._output_scale = scales / passes
        moment = ranks.total(self._moment).cpu().div_(tokens)
        diagonal = moment.diagonal(dim1=1, dim2=2)
        diagonal += _RIDGE * diagonal.mean() + 1e-12
        self._root, self._moment = torch.linalg.cholesky(moment), None
        self._probe = self._solved(self._random(), transposed=True).to(self._counts.device)
        self.sketch = torch.zeros(self._probe.shape, device=self._probe.device)
        return True

    def see_forget(self, inputs: Tensor, outputs: Tensor) -> None:
        blocks = _in_blocks(inputs, self._count)
        self.sketch += blocks.mT @ (blocks @ self._probe).sum(0)

    def reader(self, rank: int) -> Tensor:
        """Rows that each read the retain text at a small, fixed share of the matrix's output."""
        # Nyström's method: the whitened second moment's top eigenvectors, from one sketch of it.
        sketch = self._solved(self.sketch.cpu(), transposed=False).flatten(0, 1)
        values, vectors = torch.linalg.eigh(self._random().flatten(0, 1).T @ sketch)
        factor = sketch @ (vectors * values.clamp_min(1e-5 * values[-1]).rsqrt())
        ratios, vectors = (part[..., -rank:] for part in torch.linalg.eigh(factor.T @ factor))
        # Directions that tell the texts apart less well learn more slowly.
        pace = (ratios.clamp_min(0) / ratios[-min(_FULL_PACE, len(ratios))]).sqrt().clamp_max(1)
        top = nn.functional.normalize(factor @ vectors, dim=0) * pace.nan_to_num(0)
        directions = self._solved(top.view(*self._root.shape[:2], -1), transposed=True)
        return _GAIN * self._output_scale * directions.flatten(0, 1)[: self._width].T

    def _random(self) -> Tensor:
        blocks, size, _ = self._root.shape
        generator = torch.Generator().manual_seed(self._seed)
        return torch.randn(blocks, size, min(_SKETCH, blocks * size), generator=generator)

    def _solved(self, values: Tensor, *, transposed: bool) -> Tensor:
        root = self._root.mT if transposed else self._root
        return torch.linalg.solve_triangular(root, values, upper=transposed)


@contextmanager
def aiming(
    lm: LM, seed: int, forget: Sequence[Sequence[Encoded]], add_adapter: Callable[[], None]
) -> Iterator[None]:
    """Have the model read the retain text inside. On leaving, the adapter is added and aimed.

    Of `forget`, only the positions that predict scored tokens count.
    """
    widest = _widest_block(lm.model)
    matrices = {
        name: _Matrix(seed, input_width(module), widest, lm.device)
        for name, module in projections(lm.model, inner_blocks(lm.model)).items()
        if isinstance(module, nn.Module)
    }
    with _watching(lm, matrices, _Matrix.see_retain):
        yield
    # A matrix that is left out keeps a plain adapter.
    matrices = {name: matrix for name, matrix in matrices.items() if matrix.whiten(lm.ranks)}

    @torch.no_grad()
    def read(some: list[int]) -> None:
        laid_out = lm.arrange([row for at in some for row in forget[at]])
        with _watching(lm, matrices, _Matrix.see_forget, sorted(set(laid_out.scored))):
            laid_out.logits(lm.model, [0])

    list(lm.divided(list(lm.passes(forget)), read))
    add_adapter()
    while matrices:
        name, matrix = matrices.popitem()
        lm.ranks.total(matrix.sketch)
        weight = lm.model.get_submodule(name).lora_A["default"].weight.requires_grad_(False)
        # An eigenvector's sign may differ from one processor to the next.
        rows = lm.ranks.on_leader(partial(matrix.reader, len(weight)))
        weight.zero_()[: len(rows)] = rows


def _watching(
    lm: LM, matrices: dict[str, _Matrix], see: Callable[..., None], where: Any = slice(None)
) -> ExitStack:
    def hook(matrix: _Matrix, _: nn.Module, args: tuple[Tensor], output: Tensor) -> None:
        if not lm.is_idling:
            with torch.autocast(output.device.type, enabled=False):
                see(matrix, args[0].flatten(0, -2)[where].float(), output)

    hooks = ExitStack()
    for name, matrix in matrices.items():
        module = lm.model.get_submodule(name)
        hooks.enter_context(module.register_forward_hook(partial(hook, matrix)))
    return hooks


def moment_bytes(model: Any) -> int:
    """The memory that `aiming` holds, in every process, until training starts."""
    widest = _widest_block(model)
    return 4 * sum(width * min(width, widest) for width in _widths(model))


def _widest_block(model: Any) -> int:
    return max(min(_WIDEST_BLOCK, _MOST_BYTES // (4 * sum(_widths(model)))), _SKETCH)


def _widths(model: Any) -> list[int]:
    matrices = projections(model, inner_blocks(model)).values()
    return [input_width(matrix) for matrix in matrices if isinstance(matrix, nn.Module)] or [1]


def _in_blocks(inputs: Tensor, count: int) -> Tensor:
    """Block, token, feature. A sequence's first token can be huge, so lengths are capped."""
    lengths = inputs.norm(dim=-1, keepdim=True).clamp_min(1e-12)
    inputs = inputs * (_OUTLIER * lengths.median() / lengths).clamp_max(1)
    inputs = nn.functional.pad(inputs, (0, -inputs.shape[-1] % count))
    return inputs.unflatten(-1, (count, -1)).transpose(0, 1)
