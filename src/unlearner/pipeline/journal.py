"""Pass a run's news on, and keep its warnings and times for the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from unlearner.core.progress import Progress


class Journal(Progress):
    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.warnings: list[str] = []
        self.seconds: dict[str, float] = {}

    def advance(self, stage: str, done: int, total: int) -> None:
        self.listener.advance(stage, done, total)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.listener.warn(message)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.monotonic() - start, 1)
