"""Progress reports and warnings from long-running work."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")

Tick = Callable[[int, int], None]
"""Called with the number of finished units and the total number."""


class Progress:
    """Receives a run's progress and warnings. This class ignores them; subclass it to show them."""

    def advance(self, stage: str, done: int, total: int) -> None:
        """Called as a stage makes progress.

        Args:
            stage: The stage's name, for showing to the user.
            done: How many units of work are finished.
            total: How many there are. This may change, for example when training stops early.
        """

    def warn(self, message: str) -> None:
        """Called with each warning. Warnings are also stored in the report.

        Args:
            message: The warning, for showing to the user.
        """

    def stage(self, name: str) -> Tick:
        """A callback that reports progress in the stage of this name."""
        return lambda done, total: self.advance(name, done, total)

    def track(self, name: str, items: Sequence[_Item]) -> Iterator[_Item]:
        """The items, each of which is one unit of work in the stage of this name."""
        for done, item in enumerate(items):
            self.advance(name, done, len(items))
            yield item
        self.advance(name, len(items), len(items))


def silent(done: int, total: int) -> None:
    """A `Tick` that does nothing."""
