"""Show progress on standard error: as bars in a terminal, and as occasional lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from unlearner.cli.terminal import plain
from unlearner.core.progress import Progress

_SECONDS_BETWEEN_LINES = 20
"""Without a terminal, each update is a new line, so updates are limited."""


class _Display(Progress):
    def __init__(self, shown: bars.Progress) -> None:
        self._bars = shown
        self._tasks: dict[str, bars.TaskID] = {}
        self._last_line = 0.0

    def advance(self, stage: str, done: int, total: int) -> None:
        is_new = stage not in self._tasks
        if not is_new and done < self._bars.tasks[self._tasks[stage]].completed:
            self._bars.reset(self._tasks[stage])
        if is_new:
            self._tasks[stage] = self._bars.add_task(
                plain(stage).plain, total=total, completed=done
            )
        self._bars.update(self._tasks[stage], completed=done, total=total)
        is_due = is_new or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        if self._bars.disable and is_due:
            left = self._bars.tasks[self._tasks[stage]].time_remaining
            estimate = f", about {timedelta(seconds=left)} left" if left else ""
            self._bars.console.print(plain(f"{stage}: {done}/{total}{estimate}"), soft_wrap=True)
            self._last_line = time.monotonic()

    def warn(self, message: str) -> None:
        self._bars.console.print(plain(f"Note: {message}", "yellow"), soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    shown = bars.Progress(
        bars.SpinnerColumn(finished_text="✓"),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=2,
        speed_estimate_period=600,
    )
    with nullcontext() if shown.disable else shown:
        yield _Display(shown)
