"""Alternate preference optimisation."""

from typing import ClassVar, Literal

from pydantic import PositiveInt

from unlearner.methods.losses.dpo import DPO


class AltPO(DPO):
    """Prefer several invented answers to the true one. It teaches confident falsehoods."""

    name: ClassVar[str] = "altpo"
    paper: ClassVar[str] = "ACL Anthology 2025.coling-main.252"

    prefer: Literal["refusal", "invention"] = "invention"
    samples: PositiveInt = 5
    epochs: PositiveInt = 2
