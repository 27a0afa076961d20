"""Run in several processes under torchrun, and divide a model's weights among them with FSDP2."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import Tensor, distributed
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from unlearner.core.errors import InputError, UnlearnerError
from unlearner.models.architecture import blocks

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


def shard(empty: Any, full: Any, ranks: Ranks, device: torch.device) -> Any:
    """Fill `empty`, which is on the meta device, from `full`, which only the leader has."""
    # Accelerate ignores its FSDP plugin on a CPU, so this is called directly on every device.
    mesh = init_device_mesh(device.type, (ranks.count,))
    for module in (*blocks(empty), empty):
        fully_shard(module, mesh=mesh, reshard_after_forward=True)
    empty.to_empty(device=device)
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    set_model_state_dict(empty, full.state_dict() if ranks.leads else {}, options=options)
    # A state dict lacks buffers such as the rotary frequencies.
    for name, buffer in ranks.on_leader(lambda: dict(full.named_buffers())).items():
        empty.get_buffer(name).copy_(buffer)
    empty.generation_config = ranks.on_leader(lambda: full.generation_config)
    return empty


def is_shard(tensor: Tensor) -> bool:
    return isinstance(tensor, DTensor)


def whole(tensor: Tensor) -> Tensor:
    """Gather a sharded tensor. Every rank must call this at the same time."""
    if not isinstance(tensor, DTensor):
        return tensor
    return tensor.to(tensor.device_mesh.device_type).full_tensor()  # type: ignore[attr-defined]


def divided_like(tensor: Tensor, weight: Tensor) -> Tensor:
    """This rank's share of a tensor that every rank holds whole."""
    if not isinstance(weight, DTensor) or tensor.shape != weight.shape:
        return tensor
    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)


def on_leaders_cpu(tensors: dict[str, Tensor], ranks: Ranks) -> dict[str, Tensor]:
    """Gather tensors on the leader's CPU, one at a time. Other ranks get an empty dict."""
    wholes = ((name, whole(tensor.detach())) for name, tensor in tensors.items())
    return {name: tensor.cpu().contiguous() for name, tensor in wholes if ranks.leads}
