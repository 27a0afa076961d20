"""A method for `bench rwku --methods`, which takes no settings."""

from typing import ClassVar

from unlearner.methods.default.facts import Default


class HalfStrength(Default):
    """`default`, with half of its change applied."""

    name: ClassVar[str] = "half-strength"

    strength: float = 0.5
