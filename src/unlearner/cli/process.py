"""Settings that affect the whole process. The command applies them, and the library does not."""

import atexit
import ctypes
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Callable

from rich.console import Console

from unlearner.cli.terminal import plain
from unlearner.core.errors import InputError, UnlearnerError

# The numbers of two `mallopt` parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
"""Importing torch creates a million lasting objects, which the collector need not keep visiting."""
_CACHED_KERNELS = 64
"""The number of shapes for which oneDNN and PyTorch each keep a compiled matrix product.

It is enough for one pass. Almost every pass has new shapes, and the default of 1,024 scatters small
objects over the freed memory. Large tensors then no longer fit there, so the heap grows each step.
"""


def run(command: Callable[[], object]) -> None:
    """Run a command, turning our errors into one message and an exit status."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # On import, bitsandbytes warns about an inference kernel that we never use.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _reuse_freed_memory()
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_CACHED_KERNELS))
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        command()
    except UnlearnerError as error:
        Console(stderr=True).print(plain("Error: ", "bold red") + plain(str(error)), soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _reuse_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel, which costs a third in speed."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
