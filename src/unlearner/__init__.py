"""Make a language model forget, keep the rest, and show the evidence."""
# ruff: noqa: F403, F405

from typing import TYPE_CHECKING, Any

from unlearner._version import __version__
from unlearner.core.errors import InputError, RunError, UnlearnerError
from unlearner.core.hardware import Hardware
from unlearner.core.progress import Progress

if TYPE_CHECKING:
    from unlearner.api import *

__all__ = [
    "Answers",
    "Found",
    "Hardware",
    "InputError",
    "MemoryResult",
    "Plan",
    "Progress",
    "Recheck",
    "RequestResult",
    "Result",
    "RunError",
    "UnlearnerError",
    "Verification",
    "__version__",
    "ask",
    "audit",
    "benchmark",
    "delete_probes",
    "filter_by_ledger",
    "find",
    "forget",
    "forget_memory",
    "recheck",
    "redact",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` is quick.
    if name in __all__:
        from unlearner import api

        return getattr(api, name)
    raise AttributeError(f"module 'unlearner' has no attribute {name!r}")
