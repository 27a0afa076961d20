"""Hold cached tensors in memory while they are few, and on disk beyond that."""

import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile

import torch
from torch import Tensor

_MOST_IN_MEMORY = 128 << 20
"""In bytes. It is small enough to leave out of the estimate of a run's memory."""


class Store:
    """A temporary file of tensors. It has no name, so it disappears however the process ends."""

    def __init__(self, folder: Path | None = None) -> None:
        directory = None if folder is None else str(folder)
        self.file = SpooledTemporaryFile(_MOST_IN_MEMORY, dir=directory)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def put(self, tensor: Tensor) -> "Stored":
        offset = self.file.seek(0, os.SEEK_END)
        self.file.write(_bytes_of(tensor.detach().cpu().contiguous()))
        return Stored(self, offset, tuple(tensor.shape), tensor.dtype)


@dataclass(frozen=True, slots=True)
class Stored:
    """A handle to one tensor in a `Store`."""

    store: Store
    offset: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    def load(self) -> Tensor:
        tensor = torch.empty(self.shape, dtype=self.dtype)
        self.store.file.seek(self.offset)
        self.store.file.readinto(_bytes_of(tensor))
        return tensor


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data
