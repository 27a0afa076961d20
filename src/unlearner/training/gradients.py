"""Add up one step's gradient: pack by pack, and over the ranks."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearner.models import LM
from unlearner.models.adapters import trainable
from unlearner.models.distributed import is_shard
from unlearner.training.terms import Batch, Loss, Term, TrainingSample


class _WeightedSample(NamedTuple):
    sample: TrainingSample
    batch: int
    share: float


class _Step(nn.Module):
    """What DDP wraps, so that a loss may run any part of the model."""

    def __init__(self, lm: LM, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self._lm = lm
        self.weights = nn.ParameterList(weights)

    def forward(self, loss: Loss, samples: Sequence[TrainingSample]) -> Tensor:
        return loss(Batch(self._lm, samples))


class Gradients:
    """DDP averages the weights that every rank holds, and FSDP those that are sharded."""

    def __init__(self, lm: LM) -> None:
        self._lm = lm
        copied = [weight for weight in trainable(lm).values() if not is_shard(weight)]
        self._step: Any = _Step(lm, copied)
        self._no_sync: Any = nullcontext
        if lm.ranks.count > 1 and copied:
            self._step = lm.ranks.accelerator.prepare_model(self._step)
            self._no_sync = self._step.no_sync

    def add(self, batches: Sequence[Term]) -> list[float]:
        """Each batch has the samples of all ranks. Returns each batch's mean loss."""
        ranks, device = self._lm.ranks, self._lm.device
        # Batches with one loss share their passes, since fuller packs run faster.
        by_loss: dict[Loss, list[_WeightedSample]] = {}
        for index, batch in enumerate(batches):
            for sample in batch.samples:
                entry = _WeightedSample(sample, index, 1 / len(batch.samples))
                by_loss.setdefault(batch.loss, []).append(entry)
        work = [(loss, pack) for loss, entries in by_loss.items() for pack in self._packs(entries)]
        weights = torch.tensor([batch.weight for batch in batches], device=device)
        means = torch.zeros(len(batches), device=device)
        for done, (loss, pack) in enumerate(work, start=1):
            samples, indices, shares = zip(*pack, strict=True)
            owners = torch.tensor(indices, device=device)
            with nullcontext() if done == len(work) else self._no_sync():
                parts = self._step(loss, samples) * torch.tensor(shares, device=device)
                (ranks.count * (parts * weights[owners]).sum()).backward()
            means.index_add_(0, owners, parts.detach())
        return ranks.total(means).tolist()

    def _packs(self, entries: Sequence[_WeightedSample]) -> list[list[_WeightedSample]]:
        """This rank's share, in as many packs as the busiest rank has."""
        ranks = self._lm.ranks
        mine = entries[ranks.index :: ranks.count]
        packs = [[mine[at] for at in some] for some in self._lm.passes([e.sample for e in mine])]
        # A rank with nothing left still joins the others' exchanges, and adds nothing.
        filler = [entries[0]._replace(share=0.0)]
        return packs + [filler] * (max(ranks.gather(len(packs))) - len(packs))
