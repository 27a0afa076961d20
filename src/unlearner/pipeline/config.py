"""The options of a run. This module does not import torch."""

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
    """Only an audit is given one. `forget` makes it."""
    reference: Any = None
    tokenizer: Any = None
    base: str | Path | None = None
    served_name: str | None = None
    device: str | None = None
    hardware: Hardware | None = None

    def __post_init__(self) -> None:
        none_is_loaded = all(m is None or isinstance(m, str | Path | tuple) for m in self.models)
        if self.tokenizer is not None and none_is_loaded:
            raise InputError("`tokenizer` goes with a loaded model, and no model here is one.")

    @property
    def models(self) -> list[Any]:
        return [self.original, self.new, self.reference]


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """The options for training, and for saving its result."""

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
    """The options for the output folder, and for the files that a run writes beside it."""

    out: str | Path
    redact: bool = False
    details: str | Path | None = None
    sign: str | Path | None = None
    ledger: str | Path | None = None
    keep_probes: bool = False
    resume: bool = False
    overwrite: bool = False

    @property
    def folder(self) -> Path:
        if not str(self.out).strip():
            raise InputError("The output folder's name is empty.")
        return Path(self.out).expanduser().resolve()


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """All options of a run. `method` is None without training, and `audit` without an audit."""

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
        """Give each option to the part of the configuration that has a field of that name.

        Args:
            options: The options by name. An unknown name is an error.
            trains: Whether the run trains. If not, giving an option for training is an error.
            audits: Whether the run audits. If not, giving an option for the audit is an error.
        """
        left = dict(options)

        def part(spec: Any) -> Any:
            return spec(**{f.name: left.pop(f.name) for f in fields(spec) if f.name in left})

        def optional_part(spec: Any, is_used: bool, purpose: str) -> Any:
            given = part(spec)
            changed = [f.name for f in fields(spec) if getattr(given, f.name) != f.default]
            if changed and not is_used:
                flag = changed[0].replace("_", "-")
                raise InputError(f"--{flag} is for {purpose}, which this run does not have.")
            return given if is_used else None

        config = cls(
            output=part(OutputSpec),
            target=part(TargetSpec),
            models=part(ModelSpec),
            method=optional_part(MethodSpec, trains, "training"),
            audit=optional_part(AuditSpec, audits, "an audit"),
            seed=left.pop("seed", 0),
        )
        if left:
            raise InputError(f"There is no option {', '.join(map(repr, sorted(left)))}.")
        return config
