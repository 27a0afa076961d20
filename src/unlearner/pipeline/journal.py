"""Forward a run's progress, and collect its warnings and timings for the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from unlearner.core.progress import Progress
from unlearner.core.text import substitute
from unlearner.pipeline.redacting import name_parts_in
from unlearner.report.schema import WITHHELD


class Journal(Progress):
    """A `Progress` that records what it receives, and forwards it to the user's listener."""

    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.warnings: list[str] = []
        self.withheld: list[str] = []
        """Names to mask for the listener, because terminal output often ends up in a log."""
        self.seconds: dict[str, float] = {}

    def advance(self, stage: str, done: int, total: int) -> None:
        self.listener.advance(self._masked(stage), done, total)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.listener.warn(self._masked(message))

    def _masked(self, text: str) -> str:
        return substitute(text, name_parts_in(text, self.withheld), WITHHELD)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.monotonic() - start, 1)
