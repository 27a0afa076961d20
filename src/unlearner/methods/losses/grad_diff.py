"""Gradient difference."""

from typing import ClassVar, Literal

from unlearner.methods.losses.ga import GradientAscent


class GradientDifference(GradientAscent):
    """Gradient ascent on the forget text, and descent on the keep text."""

    name: ClassVar[str] = "grad-diff"
    paper: ClassVar[str] = "as in TOFU, arXiv 2401.06121"

    retain: Literal["none", "nll", "kl"] = "nll"
