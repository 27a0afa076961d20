"""An agent's memory, in one SQLite file, that really forgets."""

from unlearner.memory.entries import Draft, Entry, Hit, Kind, Refused
from unlearner.memory.receipts import Inspection, Preview, Receipt
from unlearner.memory.store import Memory

__all__ = [
    "Draft",
    "Entry",
    "Hit",
    "Inspection",
    "Kind",
    "Memory",
    "Preview",
    "Receipt",
    "Refused",
]
