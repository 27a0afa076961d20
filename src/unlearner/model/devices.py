"""Choose where a model runs, and refuse one that cannot fit there."""

from pathlib import Path

import psutil
import torch

from unlearner.data.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def choose_device(wanted: str | None = None) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = (wanted or "auto").strip().lower()
    name = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if name not in present:
        raise InputError(f"There is no device {wanted!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(free, int(limit)) if limit.isdigit() else free


def require_memory(name: str, needed: float, device: torch.device) -> None:
    free = free_bytes(device)
    if needed > free:
        raise InputError(
            f"{name} needs about {needed / 1e9:.1f} GB on {device}, which has {free / 1e9:.1f} GB "
            "free. Choose a smaller model or another --device, or close other programs."
        )
