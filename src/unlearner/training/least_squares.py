"""The closed-form change of one matrix: new outputs on some inputs, and the old ones on others."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from unlearner.models.fast.kernels import product

_LONGEST_INPUT = 5.0
"""Times the median length. A few tokens, such as a text's first, have enormous activations."""


def without_outliers(inputs: Tensor) -> Tensor:
    lengths = inputs.float().norm(dim=-1, keepdim=True).clamp_min(1e-12)
    return inputs * (_LONGEST_INPUT * lengths.median() / lengths).clamp_max(1)


def second_moment(inputs: Tensor) -> Tensor:
    """The sum of x xᵀ over the rows x."""
    return product(inputs.T, inputs)


def fit_reader(
    keys: Tensor, wanted: Tensor, preserved: Sequence[Tensor], ridge: float, moment: Tensor | None
) -> Tensor:
    """The A that minimises |keys A − wanted|² + |P A|² + tr(Aᵀ moment A) + ridge |A|².

    Args:
        keys: One input of the matrix in each row.
        wanted: What each key should read, in as many columns as the change has directions.
        preserved: The blocks of rows of P. These inputs should read nothing.
        ridge: Keeps the change small in directions that no input covers.
        moment: The second moment of further inputs to preserve, or None.
    """
    rows = torch.cat([keys, *preserved]).float()
    if moment is None and len(rows) < rows.shape[1]:
        # With fewer inputs than features the dual form is smaller, and has the same solution.
        padded = torch.cat([wanted, wanted.new_zeros(len(rows) - len(keys), wanted.shape[1])])
        return product(rows.T, _solve(second_moment(rows.T), padded, ridge))
    system = second_moment(rows) if moment is None else second_moment(rows).add_(moment)
    return _solve(system, product(keys.T, wanted), ridge)


class InputMoment:
    """A matrix's inputs. They are kept as rows while those are smaller than their second moment."""

    def __init__(self) -> None:
        self.count = 0
        self._rows: list[Tensor] = []
        self._sum: Tensor | None = None

    def add(self, inputs: Tensor) -> None:
        self._rows.append(without_outliers(inputs))
        self.count += len(inputs)
        if sum(map(len, self._rows)) > inputs.shape[1]:
            self._fold()

    def rows(self) -> Tensor | None:
        """None once they have been folded into the second moment."""
        return torch.cat(self._rows).float() if self._sum is None else None

    def mean(self) -> Tensor:
        """The mean second moment. The inputs are used up."""
        self._fold()
        assert self._sum is not None
        return self._sum.div_(self.count)

    def _fold(self) -> None:
        if self._rows:
            moment, self._rows = second_moment(torch.cat(self._rows)), []
            self._sum = moment if self._sum is None else self._sum.add_(moment)


def particular_directions(
    own: InputMoment, usual: InputMoment, ridge: float, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The directions in which some inputs have most energy, relative to the usual inputs.

    Args:
        own: Those inputs.
        usual: The inputs to compare with.
        ridge: Added to the diagonal of their second moment, as a share of the diagonal's mean.
        count: The most directions to return.

    Returns:
        The ratios of energy, largest first; the readers, whose columns measure each direction of an
        input; and the patterns, whose columns are the input that reads 1 in just that direction.
    """
    moment = usual.mean()
    moment.diagonal().add_(max(ridge * float(moment.diagonal().mean()), 1e-12))
    root = torch.linalg.cholesky(moment)
    whiten = partial(torch.linalg.solve_triangular, root, upper=False)
    if (rows := own.rows()) is None:
        ratios, vectors = torch.linalg.eigh(whiten(whiten(own.mean()).T))
    else:
        # The rows' own Gram matrix is smaller, and has the same eigenvalues.
        white = whiten(rows.T) / own.count**0.5
        ratios, vectors = torch.linalg.eigh(second_moment(white))
        vectors = torch.nn.functional.normalize(white @ vectors[:, -count:], dim=0)
    ratios, vectors = ratios[-count:].flip(0).clamp_min(0), vectors[:, -count:].flip(1)
    return ratios, torch.linalg.solve_triangular(root.T, vectors, upper=True), root @ vectors


def _solve(system: Tensor, right_side: Tensor, ridge: float) -> Tensor:
    """(system + ridge I)⁻¹ right_side, for a second moment. It overwrites `system`."""
    system.diagonal().add_(max(ridge, 1e-12))
    with torch.autocast(system.device.type, enabled=False):
        factor, failure = torch.linalg.cholesky_ex(system)
        if failure:
            # Rounding has made a nearly singular system indefinite.
            found = torch.linalg.lstsq(system.double().cpu(), right_side.double().cpu())
            return found.solution.to(system)
        return torch.cholesky_solve(right_side, factor)
