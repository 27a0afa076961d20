"""Fit linear detectors that fire on a subject's tokens, and stay silent on all others."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, softplus

_RIDGE, _DECAY = 0.5, 0.05
_STEPS, _RATE, _MINING_EVERY, _HARDEST = 120, 3e-3, 15, 2000
_SHARPNESS, _GAP, _BIAS_PACE = 4, 0.5, 3
_HOPELESS = 1.6
"""A token that misses by more is given up: "the" is the same word in any question."""


class Background:
    """The retain set's tokens as they enter one MLP."""

    def __init__(self, tokens: Tensor) -> None:
        mean, eye = tokens.mean(0), torch.eye(tokens.shape[1])
        moment = tokens.T @ tokens / len(tokens)
        self.constant = torch.linalg.solve(moment + 1e-3 * moment.diag().mean() * eye, mean)
        """It reads about 1 at every token, and so stands in for the bias that most MLPs lack."""
        spread = moment - mean.outer(mean)
        root = torch.linalg.cholesky(spread + (_RIDGE * spread.diag().mean() + 1e-9) * eye)
        whitening = torch.linalg.solve_triangular(root, eye, upper=False)
        centred = whitening - (whitening @ mean).outer(self.constant)
        self._basis = torch.cat([centred, _BIAS_PACE * self.constant[None]])
        self._tokens = tokens @ self._basis.T

    @torch.enable_grad()
    def detectors(self, own: Tensor, count: int, caution: float, seed: int) -> Tensor:
        """Rows of which one reads over 1 at most of `own`, and all read below 0 on the background.

        Again and again, the tokens on which the trial rows come nearest to firing are mined.
        """
        own = own @ self._basis.T
        rows = _towards_clusters(own[:, :-1], count, seed).requires_grad_()
        optimiser = torch.optim.Adam([rows], _RATE)
        for step in range(_STEPS):
            if step % _MINING_EVERY == 0:
                nearness = (self._tokens @ rows.detach().T).amax(1)
                hardest = self._tokens[nearness.topk(min(_HARDEST, len(nearness))).indices]
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            missed = _ramp(1 - (own @ rows.T).amax(1)).clamp_max(_HOPELESS).mean()
            caught = _ramp(hardest @ rows.T + _GAP).sum() / len(self._tokens)
            optimiser.zero_grad()
            (missed + caution * caught + _DECAY * rows[:, :-1].square().sum()).backward()
            optimiser.step()
        return rows.detach() @ self._basis


def _ramp(values: Tensor) -> Tensor:
    return softplus(values, beta=_SHARPNESS)


def _towards_clusters(tokens: Tensor, count: int, seed: int) -> Tensor:
    """By spherical k-means. Each row reads 1 at its cluster's mean, and -1 at the background's."""
    directions, generator = normalize(tokens, dim=1), torch.Generator().manual_seed(seed)
    centres = directions[torch.randperm(len(tokens), generator=generator)[:count]]
    for _ in range(8):
        members = one_hot((directions @ centres.T).argmax(1), len(centres)).float()
        centres = normalize(members.T @ directions + 1e-3 * centres, dim=1)
    reach = (tokens @ centres.T * members).sum(0) / members.sum(0).clamp_min(1)
    bias = torch.full((len(centres), 1), -1 / _BIAS_PACE)
    return torch.cat([2 * centres / reach.clamp_min(1)[:, None], bias], dim=1)
