"""The user's options for devices, memory and precision."""

from dataclasses import dataclass

from unlearner.core.errors import InputError

ENGINES = ("auto", "ddp", "fsdp")
DTYPES = ("same", "float32", "bfloat16", "float16")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    engine: str = "auto"
    """Under torchrun: `ddp` copies the model to each process, `fsdp` divides it among them."""
    memory_gb: float | None = None
    """The most memory that each process should plan to use. The default is all free memory."""
    gradient_checkpointing: bool = False
    """Recompute activations instead of storing them. This is automatic if memory is short."""
    bfloat16: bool | None = None
    """Compute in bfloat16.

    By default, only if the weights are in bfloat16 and the device is fast with it. Trained weights
    are always float32.
    """
    four_bit: bool = False
    """Load the base model with 4-bit weights, and train an adapter on it."""

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f"There is no engine {self.engine!r}. Use: {', '.join(ENGINES)}.")
        if self.memory_gb is not None and not 0 < self.memory_gb < float("inf"):
            raise InputError(f"--memory takes a positive number of GB, not {self.memory_gb}.")
        if self.four_bit and self.engine == "fsdp":
            raise InputError("A 4-bit model cannot be divided: leave out --four-bit or --engine.")
