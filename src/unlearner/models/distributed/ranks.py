"""The processes of one run: several under torchrun, and otherwise just this one."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import Tensor, distributed

from unlearner.core.errors import InputError, UnlearnerError

T = TypeVar("T")

_TIMEOUT = timedelta(hours=3)
"""The other processes wait this long while the leader reads or writes a whole model."""


@dataclass(frozen=True)
class Ranks:
    """The run's processes. Each must make the same calls in the same order."""

    index: int = 0
    count: int = 1
    accelerator: Any = None

    @property
    def leads(self) -> bool:
        return self.index == 0

    def gather(self, value: T) -> list[T]:
        """Each rank's value, in the ranks' order."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def total(self, tensor: Tensor) -> Tensor:
        """Summed over the ranks, in place."""
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def on_leader(self, work: Callable[[], T]) -> T:
        """Only the leader does the work. Every rank gets its result, or its error."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = work()
            except (UnlearnerError, OSError) as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, src=0)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]


def join(device: torch.device) -> Ranks:
    """Connect to the other processes, if a launcher started any."""
    count = int(os.environ.get("WORLD_SIZE", "1"))
    if count == 1:
        return Ranks()
    if device.type == "mps":
        raise InputError("Several processes cannot share MPS. Start one, or add --device cpu.")
    backend = "gloo" if device.type == "cpu" else "nccl"
    accelerator = Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="no",
        kwargs_handlers=[
            InitProcessGroupKwargs(backend=backend, timeout=_TIMEOUT),
            # A step need not reach every weight: experts, or blocks above the one that RMU reads.
            DistributedDataParallelKwargs(find_unused_parameters=True),
        ],
    )
    if accelerator.num_processes != count:
        raise InputError(f"WORLD_SIZE is {count}, but the processes did not meet. Use torchrun.")
    return Ranks(accelerator.process_index, count, accelerator)


def is_lost_contact(error: RuntimeError) -> bool:
    # Gloo reports a closed connection as a plain RuntimeError that names its source file.
    return isinstance(error, distributed.DistError) or "gloo/" in str(error)
