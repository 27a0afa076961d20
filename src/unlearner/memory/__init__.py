"""An agent's memory store, in one SQLite file, from which deleted memories are really erased."""

from unlearner.memory.entries import (
    Draft,
    Entry,
    Hit,
    Inspection,
    MemoryKind,
    Preview,
    Receipt,
    Refused,
)
from unlearner.memory.store import Memory

__all__ = [
    "Draft",
    "Entry",
    "Hit",
    "Inspection",
    "Memory",
    "MemoryKind",
    "Preview",
    "Receipt",
    "Refused",
]
