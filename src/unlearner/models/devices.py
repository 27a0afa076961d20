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


def choose_device(wanted: str | None = None) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = (wanted or "auto").strip().lower()
    if name == "auto":
        name = present[0].partition(":")[0]
    # Under torchrun each process takes the GPU of its own number.
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def is_quick_in_bfloat16(device: str) -> bool:
    if device != "cpu":
        return device == "cuda"
    cpu: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(cpu.get(name) for name in ("avx512_bf16", "amx_bf16"))


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    free = min(free, int(limit)) if limit.isdigit() else free
    return free // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def return_freed_memory() -> None:
    """The next model is mapped from its file, and so cannot reuse what the allocator has kept."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
