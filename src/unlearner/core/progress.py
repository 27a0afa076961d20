"""How long-running work tells its caller where it is."""

from collections.abc import Callable

Tick = Callable[[int, int], None]
"""Called with the units done and the units in all."""


class Progress:
    """Receives news of a run. This base class ignores it; subclass it to show something."""

    def advance(self, stage: str, done: int, total: int) -> None:
        """`total` may change, for instance when training stops early."""

    def warn(self, message: str) -> None:
        """Something the user should know. Warnings are also kept in the report."""

    def stage(self, name: str) -> Tick:
        return lambda done, total: self.advance(name, done, total)


def silent(done: int, total: int) -> None:
    """A `Tick` for work that nobody watches."""
