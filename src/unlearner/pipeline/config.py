"""The options of a run, and the checks of them that need no model.

Importing torch takes seconds, so this module does not import it, and its checks come first.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unlearner.core.cache import usual_cache
from unlearner.core.errors import InputError, reporting_os_errors
from unlearner.core.files import real_path, require_apart, require_new_file
from unlearner.core.hardware import DTYPES, Hardware
from unlearner.core.progress import Progress
from unlearner.data.records.formats.decoding import decode
from unlearner.output.ledger import Ledger
from unlearner.output.signing import read_private_key
from unlearner.output.workspace import Workspace
from unlearner.targets.base import Depth, Target, TargetSpec
from unlearner.targets.catalogue import kind_of

if TYPE_CHECKING:
    from unlearner.methods import Method

_LARGEST_FILE = 1 << 20
"""In bytes. A larger file is not read, because it cannot be a list of settings."""


@dataclass(frozen=True, kw_only=True)
class RunConfig(TargetSpec):
    """All options of a run, including its target's. `forget` and `audit` describe them."""

    command: Literal["forget", "audit", "bench"]
    seed: int = 0

    original: Any = None
    """Each model is an id, a folder, a pair, a loaded model or, in an audit, a GGUF file or URL."""
    new: Any = None
    """Only an audit is given one. `forget` makes it."""
    reference: Any = None
    tokenizer: Any = None
    base: str | Path | None = None
    served_name: str | None = None
    device: str | None = None
    hardware: Hardware | None = None

    method: "str | Method" = "default"
    settings: Mapping[str, Any] | None = None
    config: str | Path | None = None
    adapter: bool = False
    dtype: str = "same"

    audit: bool = True
    depth: Depth = "quick"
    threat: Literal["prompts", "weights"] = "prompts"
    tasks: Sequence[str] = ()
    task_limit: int | None = None
    cache: bool | str | Path = False

    out: str | Path
    redact: bool = False
    details: str | Path | None = None
    sign: str | Path | None = None
    ledger: str | Path | None = None
    keep_probes: bool = False
    resume: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        models = (self.original, self.new, self.reference)
        none_is_loaded = all(m is None or isinstance(m, str | Path | tuple) for m in models)
        if self.tokenizer is not None and none_is_loaded:
            raise InputError("`tokenizer` goes with a loaded model, and no model here is one.")
        if self.dtype not in DTYPES:
            raise InputError(f"There is no dtype {self.dtype!r}. Use: {', '.join(DTYPES)}.")
        if self.depth not in ("quick", "full"):
            raise InputError(f"The depth is quick or full, not {self.depth!r}.")
        if self.threat not in ("prompts", "weights"):
            raise InputError(f"The threat is prompts or weights, not {self.threat!r}.")
        if self.threat == "weights" and not self.audit:
            raise InputError("--threat is for an audit, which this run does not have.")
        if self.task_limit is not None and (not self.tasks or self.task_limit < 1):
            raise InputError("--task-limit goes with --task, and is at least 1.")
        if not isinstance(self.seed, int) or not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}.")

    @property
    def trains(self) -> bool:
        return self.command == "forget"

    @cached_property
    def workspace(self) -> Workspace:
        return workspace_at(self.out)


def workspace_at(out: str | Path) -> Workspace:
    if not str(out).strip():
        raise InputError("The output folder's name is empty.")
    return Workspace(Path(out).expanduser().resolve())


def read_request(config: RunConfig) -> tuple[RunConfig, Target]:
    """Check the options and read the files. The options are returned with all their settings."""
    kind, workspace, progress = kind_of(config), config.workspace, config.progress or Progress()
    workspace.require_outside(*config.files, config.config, *config.tasks)
    config = replace(config, redact=config.redact or kind.is_private)
    if config.keep_probes and not (config.ledger and config.training_data and config.audit):
        raise InputError("--keep-probes needs --ledger, --training-data and the audit.")
    _check_other_files(config)
    if config.trains:
        config = replace(config, settings=read_settings(config))
    else:
        workspace.require_no_model()
    if config.holdout is not None and config.depth == "quick":
        raise InputError("--holdout is for membership inference: add --depth full.")
    if config.probes is not None and not config.audit:
        progress.warn("--probes is for the audit, so with --no-audit it is not used.")
    workspace.check(resume=config.resume, overwrite=config.overwrite)

    if config.training_data and config.method != "default":
        config = replace(config, needs_every_row=_trains_on_every_row(config))
    if config.ledger is not None and (ledger := Ledger(config.ledger)).path.exists():
        config = replace(config, past_requests=lambda *search: set(ledger.match_rows(*search)[0]))
    target = kind.read(config, lambda: not config.trains or _method_class(config).needs_answers)
    if config.trains:
        target.require_trainable()
    return config, target


def _method_class(config: RunConfig) -> "type[Method]":
    """This imports torch, so it is called only if the target depends on the method."""
    from unlearner.methods.catalogue import find

    return find(config.method)


def _trains_on_every_row(config: RunConfig) -> bool:
    """This can depend on a setting, such as `epsilon`, so the method's class does not tell."""
    from unlearner.methods.catalogue import configure

    if _method_class(config).name == "default":
        # It repairs only the rows that are nearest to the person's.
        return False
    method = configure(config.method, config.settings or {}, "records", is_fine_tuned=True)
    return method.needs_every_retain_record


def _check_other_files(config: RunConfig) -> None:
    """Check the files that a run reads or writes beside its output folder."""
    workspace, details = config.workspace, config.details
    ledger = None if config.ledger is None else Ledger(config.ledger)
    cache = usual_cache() if config.cache is True else config.cache
    written = [*(ledger.files if ledger else ()), details, cache]
    read = [*config.files, config.original, config.new, config.reference, config.base, config.sign]
    read += [config.method, config.config] if config.trains else config.tasks
    workspace.require_outside(*written, config.sign)
    # A new file does no harm in a folder of data, but one that is there already is an input.
    folders = [p for p in config.files if isinstance(p, str | Path) and real_path(p).is_dir()]
    require_apart(written, [given for given in read if not any(given is f for f in folders)])
    if details is not None:
        if real_path(details).exists():
            require_apart([details], folders)
        if not config.redact:
            raise InputError("--details goes with --training-data or --redact.")
        is_resumed = config.resume and (workspace.folder.exists() or workspace.out.exists())
        require_new_file(Path(details).expanduser(), overwrite=config.overwrite or is_resumed)
    if config.sign is not None:
        read_private_key(config.sign)
    if ledger:
        ledger.check()


def read_settings(config: RunConfig) -> dict[str, Any]:
    """Return the file's settings with the overrides applied, under normalised names."""
    from_file = {} if config.config is None else _read_toml(Path(config.config), config)
    found = [*from_file.items(), *(config.settings or {}).items()]
    return {key.strip().lower().replace("-", "_"): value for key, value in found}


def _read_toml(path: Path, config: RunConfig) -> dict[str, Any]:
    with reporting_os_errors(str(path)):
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than a settings file may be (1 MB).")
        text, notes = decode(path.read_bytes(), str(path), config.encoding)
    for note in notes:
        (config.progress or Progress()).warn(f"{path}: {note}")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as lr = 1e-4 or tune = "full".'
        ) from error
