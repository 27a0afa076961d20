"""The closed-form change of one matrix: new outputs on some inputs, and the old ones on others."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unlearner.models.fast.products import product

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
        return product(rows.T, solve(second_moment(rows.T), padded, ridge))
    system = second_moment(rows) if moment is None else second_moment(rows).add_(moment)
    return solve(system, product(keys.T, wanted), ridge)


def particular_directions(
    inputs: Tensor, usual: Tensor, ridge: float, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The directions in which `inputs` have most energy, relative to the second moment `usual`.

    Args:
        inputs: One in each row.
        usual: A mean second moment. It is overwritten.
        ridge: Added to its diagonal, as a share of the diagonal's mean.
        count: The most directions to return.

    Returns:
        The ratios of energy, largest first; the readers, whose columns measure each direction of an
        input; and the patterns, whose columns are the input that reads 1 in just that direction.
    """
    usual.diagonal().add_(max(ridge * float(usual.diagonal().mean()), 1e-12))
    with torch.autocast(usual.device.type, enabled=False):
        root = torch.linalg.cholesky(usual)
        white = torch.linalg.solve_triangular(root, inputs.float().T, upper=False)
        white /= len(inputs) ** 0.5
        # The smaller of the two Gram matrices has the same eigenvalues.
        is_dual = len(inputs) < len(usual)
        ratios, vectors = torch.linalg.eigh(second_moment(white if is_dual else white.T))
        ratios, vectors = ratios[-count:].flip(0).clamp_min(0), vectors[:, -count:].flip(1)
        if is_dual:
            vectors = torch.nn.functional.normalize(white @ vectors, dim=0)
        return ratios, torch.linalg.solve_triangular(root.T, vectors, upper=True), root @ vectors


def solve(system: Tensor, right_side: Tensor, ridge: float) -> Tensor:
    """(system + ridge I)⁻¹ right_side, for a second moment. It overwrites `system`."""
    system.diagonal().add_(max(ridge, 1e-12))
    with torch.autocast(system.device.type, enabled=False):
        factor, failure = torch.linalg.cholesky_ex(system)
        if failure:
            # Rounding has made a nearly singular system indefinite.
            return torch.linalg.lstsq(system.double().cpu(), right_side.double().cpu())[0].to(
                system
            )
        return torch.cholesky_solve(right_side, factor)
