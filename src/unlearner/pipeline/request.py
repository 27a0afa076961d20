"""The checks of a request that need no model. Importing torch takes seconds, so they come first."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unlearner.core.cache import usual_cache
from unlearner.core.errors import InputError
from unlearner.core.files import real_path, require_apart, require_new_file
from unlearner.core.progress import Progress
from unlearner.data.records.formats.decoding import decode
from unlearner.output.ledger import Ledger
from unlearner.output.signing import read_private_key
from unlearner.output.workspace import Workspace
from unlearner.pipeline.config import MethodSpec, RunConfig
from unlearner.pipeline.results import RequestResult, Result
from unlearner.report import Report
from unlearner.targets.base import Target
from unlearner.targets.catalogue import kind_of

_LARGEST_FILE = 1 << 20
"""In bytes. A larger file is not read, because it cannot be a list of settings."""


@dataclass(frozen=True)
class Request:
    """A run's options after they were checked, with the target and settings that they name."""

    config: RunConfig
    target: Target
    settings: dict[str, Any]
    workspace: Workspace

    def result(self, report: Report) -> Result:
        out = self.workspace.out
        return Result(report, out, [RequestResult.of(one, out) for one in self.target.requests])


def read_request(config: RunConfig, progress: Progress) -> Request:
    spec, method, audit, output = config.target, config.method, config.audit, config.output
    kind, workspace, settings = kind_of(spec), Workspace(output.folder), {}
    workspace.require_outside(*spec.files)
    if kind.is_private:
        config = replace(config, output=(output := replace(output, redact=True)))
    if output.keep_probes and not (output.ledger and spec.training_data and audit):
        raise InputError("--keep-probes needs --ledger, --training-data and the audit.")
    _check_evidence(config, workspace)
    if method:
        workspace.require_outside(method.config)
        settings = gather(method.config, method.settings, spec.encoding, progress.warn)
    else:
        workspace.require_no_model()
    if audit:
        if spec.holdout is not None and audit.depth == "quick":
            raise InputError("--holdout is for membership inference: add --depth full.")
        workspace.require_outside(*audit.tasks)
    elif spec.probes is not None:
        progress.warn("--probes is for the audit, so with --no-audit it is not used.")
    workspace.check(resume=output.resume, overwrite=output.overwrite)

    if spec.training_data and method and method.method != "default":
        spec = replace(spec, needs_every_row=_method_class(method).needs_every_retain_record)
    if output.ledger is not None and (ledger := Ledger.at(output.ledger)).path.exists():
        spec = replace(spec, past_requests=lambda *search: set(ledger.match_rows(*search)[0]))
    target = kind.read(spec, lambda: not method or _method_class(method).needs_answers)
    if method:
        target.require_trainable()
    return Request(config, target, settings, workspace)


def _method_class(spec: MethodSpec) -> Any:
    """This imports torch, so it is called only if the target depends on the method."""
    from unlearner.methods.catalogue import find

    return find(spec.method)


def _check_evidence(config: RunConfig, workspace: Workspace) -> None:
    """Check the files that a run reads or writes beside its output folder."""
    output, audit = config.output, config.audit
    ledger = None if output.ledger is None else Ledger.at(output.ledger)
    cache = audit and (usual_cache() if audit.cache is True else audit.cache)
    written = [*(ledger.files if ledger else ()), output.details, cache]
    read = [*config.target.files, *config.models.models, config.models.base, output.sign]
    if config.method:
        read += [config.method.method, config.method.config]
    if audit:
        read += audit.tasks
    workspace.require_outside(*written, output.sign)
    # A new file does no harm in a folder of data, but one that is there already is an input.
    folders = [
        p for p in config.target.files if isinstance(p, str | Path) and real_path(p).is_dir()
    ]
    require_apart(written, [given for given in read if not any(given is f for f in folders)])
    if output.details is not None:
        if real_path(output.details).exists():
            require_apart([output.details], folders)
        if not output.redact:
            raise InputError("--details goes with --training-data or --redact.")
        is_resumed = output.resume and (workspace.folder.exists() or workspace.out.exists())
        may_replace = output.overwrite or is_resumed
        require_new_file(Path(output.details).expanduser(), overwrite=may_replace)
    if output.sign is not None:
        read_private_key(output.sign)
    if ledger:
        ledger.check()


def gather(
    config: str | Path | None,
    overrides: Mapping[str, Any] | None,
    encoding: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Return the file's settings with the overrides applied, under normalised names."""
    from_file = {} if config is None else _read(Path(config), encoding, warn)
    found = [*from_file.items(), *(overrides or {}).items()]
    return {key.strip().lower().replace("-", "_"): value for key, value in found}


def _read(path: Path, encoding: str | None, warn: Callable[[str], None]) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is larger than a settings file may be (1 MB).")
        text, _, notes = decode(path.read_bytes(), str(path), encoding)
        for note in notes:
            warn(f"{path}: {note}")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as lr = 1e-4 or tune = "full".'
        ) from error
