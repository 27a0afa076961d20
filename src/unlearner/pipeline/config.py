"""Everything that a run was asked to do. It imports no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from unlearner.core.errors import InputError
from unlearner.core.hardware import DTYPES, Hardware
from unlearner.targets.base import Depth, TargetSpec

if TYPE_CHECKING:
    from unlearner.methods import Method


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Each model is an id, a folder, a pair, a loaded model or, in an audit, a GGUF file or URL."""

    original: Any = None
    new: Any = None
    """For an audit. `forget` makes its own."""
    reference: Any = None
    tokenizer: Any = None
    base: str | Path | None = None
    served_name: str | None = None
    device: str | None = None
    hardware: Hardware | None = None


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    method: "str | Method" = "default"
    settings: Mapping[str, Any] | None = None
    config: str | Path | None = None
    adapter: bool = False
    dtype: str = "same"

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise InputError(f"There is no dtype {self.dtype!r}. Use: {', '.join(DTYPES)}.")


@dataclass(frozen=True, kw_only=True)
class AuditSpec:
    depth: Depth = "quick"
    threat: Literal["prompts", "weights"] = "prompts"
    tasks: Sequence[str] = ()
    task_limit: int | None = None
    cache: bool | str | Path = False

    def __post_init__(self) -> None:
        if self.depth not in ("quick", "full"):
            raise InputError(f"The depth is quick or full, not {self.depth!r}.")
        if self.threat not in ("prompts", "weights"):
            raise InputError(f"The threat is prompts or weights, not {self.threat!r}.")
        if self.task_limit is not None and (not self.tasks or self.task_limit < 1):
            raise InputError("--task-limit goes with --task, and is at least 1.")


@dataclass(frozen=True, kw_only=True)
class OutputSpec:
    out: str | Path
    redact: bool = False
    details: str | Path | None = None
    sign: str | Path | None = None
    ledger: str | Path | None = None
    resume: bool = False
    overwrite: bool = False

    @property
    def folder(self) -> Path:
        if not str(self.out).strip():
            raise InputError("The output folder's name is empty.")
        return Path(self.out).expanduser().resolve()


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    output: OutputSpec
    target: TargetSpec = field(default_factory=TargetSpec)
    models: ModelSpec = field(default_factory=ModelSpec)
    method: MethodSpec | None = None
    audit: AuditSpec | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int) or not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}.")

    @classmethod
    def of(cls, options: Mapping[str, Any], *, trains: bool, audits: bool) -> Self:
        """Each option goes to the part that has a field of its name."""

        def part(spec: Any) -> Any:
            return spec(**{f.name: options[f.name] for f in fields(spec) if f.name in options})

        return cls(
            output=part(OutputSpec),
            target=part(TargetSpec),
            models=part(ModelSpec),
            method=part(MethodSpec) if trains else None,
            audit=part(AuditSpec) if audits else None,
            seed=options["seed"],
        )
