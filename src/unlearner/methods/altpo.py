"""Alternate preference optimisation."""

from typing import ClassVar, Literal

from pydantic import PositiveInt

from unlearner.methods.dpo import DPO


class AltPO(DPO):
    """Prefer several invented answers to the true one. It teaches confident falsehoods."""

    name: ClassVar[str] = "altpo"
    paper: ClassVar[str] = "Mekala et al., 2024, arXiv 2409.13474"

    prefer: Literal["refusal", "invention"] = "invention"
    samples: PositiveInt = 5
    epochs: PositiveInt = 2
