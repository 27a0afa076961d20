"""Choose where a model runs, and find how much memory is free there."""

import ctypes
import gc
import os
import platform
from pathlib import Path

import psutil
import torch

from unlearner.core.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_FIRST_CUDA_WITH_BFLOAT16 = 8
"""The compute capability of Ampere cards, such as the A100 and the RTX 3090."""
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")


def choose_device(wanted: str | None = None) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    name = (wanted or "auto").strip().lower()
    if name == "auto":
        name = present[0].partition(":")[0]
    # Under torchrun each process takes the GPU of its own number.
    own_gpu = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    if name == "cuda":
        name = own_gpu
    if name.startswith("cuda:") and name != own_gpu and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError(
            f"Under torchrun each process needs a GPU of its own, so --device {name} cannot be "
            "used. Give --device cuda, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def is_quick_in_bfloat16(device: str) -> bool:
    """Whether the device has instructions for it. Emulation is several times slower."""
    if device == "cpu":
        cpu: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
        return any(cpu.get(name) for name in ("avx512_bf16", "amx_bf16"))
    if not device.startswith("cuda"):
        return False
    return torch.cuda.get_device_capability(device)[0] >= _FIRST_CUDA_WITH_BFLOAT16


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an error class for it. The CPU and MPS say it in the message."""
    is_said = isinstance(error, RuntimeError) and any(text in str(error) for text in _OUT_OF_MEMORY)
    return is_said or isinstance(error, MemoryError | torch.OutOfMemoryError)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        # What PyTorch's allocator keeps for reuse is free to us.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    free = min(free, int(limit)) if limit.isdigit() else free
    return free // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def return_freed_memory() -> None:
    """Give freed memory back to the system.

    The next model is mapped from its file, so it cannot reuse memory that the allocator has kept.
    """
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
