"""Find the rows about one person in a training file, and write the file without them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FoundRow:
    """A row of a training file, with the reason why it is, or may be, about the person."""

    file: str
    row: int
    """Its position among the file's records, counted from 1."""
    reason: str
    shared: bool = False
    """Whether it is also about someone else."""
