"""Print results and progress. The terminal never interprets markup or control codes in them."""

import re
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich import progress as bars
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from unlearner.core.progress import Progress

WIDTH = 80
"""Prose is wrapped at this many columns, even in a wider terminal."""
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
_CONTINUED = " \\"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 20
"""Without a terminal, each update is a new line, so updates are limited."""


def plain(text: str, style: str = "") -> Text:
    """Wrap text so that Rich reads no markup in it, and escape its control characters."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style=style)


def say(*lines: str, style: str = "") -> None:
    """Print lines without wrapping them, so that a path can be copied."""
    Console().print(plain("\n".join(lines), style), soft_wrap=True)


def paragraph(text: str, *, first: str = "", style: str = "") -> None:
    """Print wrapped prose, or nothing if the text is empty.

    Args:
        text: The sentences, which may quote other people's text.
        first: A label for the first line. The other lines are indented as far.
        style: A Rich style.
    """
    console, indent = Console(), " " * len(first)
    if text := text.strip():
        # Rich counts the columns of wide characters, which textwrap does not.
        lines = plain(text).wrap(console, min(console.width, WIDTH) - len(first))
        wrapped = textwrap.indent("\n".join(line.plain.rstrip() for line in lines), indent)
        say(first + wrapped.removeprefix(indent), style=style)


def shell_command(command: str) -> None:
    """Print a command, broken between words with backslashes so that it can still be copied."""
    first, *words = _SHELL_WORD.findall(command)
    lines = [f"  {first}"]
    for word in words:
        if cell_len(f"{lines[-1]} {word}{_CONTINUED}") <= WIDTH:
            lines[-1] += f" {word}"
        else:
            lines[-1] += _CONTINUED
            lines.append(f"    {word}")
    say(*lines, style="bold")


class _Display(Progress):
    def __init__(self, shown: bars.Progress) -> None:
        self._bars = shown
        self._tasks: dict[str, bars.TaskID] = {}
        self._last_line = 0.0

    def advance(self, stage: str, done: int, total: int) -> None:
        is_new = stage not in self._tasks
        if is_new:
            self._tasks[stage] = self._bars.add_task(plain(stage).plain, completed=done)
        task = self._bars.tasks[self._tasks[stage]]
        if done < task.completed:
            self._bars.reset(task.id)
        self._bars.update(task.id, completed=done, total=total)
        is_due = is_new or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        if self._bars.disable and is_due:
            left = task.time_remaining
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
