"""The main job."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unlearner.api import request as requests
from unlearner.api.request import Names, Where
from unlearner.api.results import Plan, Result
from unlearner.api.settings import gather
from unlearner.api.workspace import Workspace
from unlearner.data.errors import InputError
from unlearner.data.hardware import Hardware
from unlearner.data.progress import Progress
from unlearner.data.records import Columns

if TYPE_CHECKING:
    from unlearner.methods import Method
    from unlearner.model import ModelLike


def forget(
    names: Names = (),
    *more_names: str,
    model: "ModelLike | Any",
    out: str | Path,
    tokenizer: Any = None,
    about: str | None = None,
    alias: Names = (),
    keep: Names = (),
    records: str | Path | None = None,
    keep_records: str | Path | None = None,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
    behavior: str | None = None,
    examples: str | Path | None = None,
    max_examples: int | None = None,
    probes: str | Path | None = None,
    judge: str | Path | None = None,
    embedder: str | None = None,
    method: "str | Method" = "default",
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    seed: int = 0,
    device: str | None = None,
    hardware: Hardware | None = None,
    adapter: bool = False,
    audit: bool = True,
    redact: bool = False,
    dry_run: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Result | Plan:
    """Make `model` forget the names, records or behaviour, and write it to `out`.

    `model` is a Hugging Face id, a folder, or a loaded model, given with `tokenizer` or as a
    `(model, tokenizer)` pair. It is never changed. With `dry_run` the result is a `Plan`.
    Raises `InputError` for a request that cannot be carried out, `RunError` if the run fails.
    """
    names = [*([names] if isinstance(names, str) else names), *more_names]
    if records is None and (keep_records is not None or (columns and columns != Columns())):
        raise InputError("--keep-records and the column options go with --records.")
    requests.require_one_kind(records, behavior, names, about, alias, keep)
    requests.require_only_with("--records", records, where=where)
    of_behavior = {"examples": examples, "probes": probes, "judge": judge, "embedder": embedder}
    requests.require_only_with("--behavior", behavior, max_examples=max_examples, **of_behavior)
    requests.require_basics(seed, out)
    if behavior is not None:
        if examples is None:
            raise InputError("--behavior needs --examples: texts that show it, and others.")
        request = requests.by_behavior(behavior, examples, probes, max_examples, encoding)
    elif records is None:
        request = requests.by_name(names, about, alias, keep)
    values = gather(config, settings, encoding, (progress or Progress()).warn)
    workspace = Workspace(Path(out).expanduser().resolve())
    workspace.require_outside(records, keep_records, examples, probes, judge, embedder, config)
    workspace.check(resume=resume, overwrite=overwrite)

    # Importing torch takes seconds, so the mistakes above are reported first.
    from unlearner.api.behaviors import BehaviorJob, Judging
    from unlearner.api.job import Job
    from unlearner.api.planning import plan
    from unlearner.methods.catalogue import configure, find
    from unlearner.model import open_checkpoint

    kind = find(method)
    if records is not None:
        columns = replace(columns or Columns(), answers_optional=not kind.needs_answers)
        request = requests.by_records(records, keep_records, columns, where, encoding)
    chosen = configure(kind if isinstance(method, str) else method, values, request.goal)
    given = model if tokenizer is None else (model, tokenizer)
    original = open_checkpoint(given, device, hardware=hardware)
    for read in (original, *chosen.other_models()):
        workspace.require_apart(read.folders)
    common = (request, original, chosen, seed, adapter, audit or dry_run, progress or Progress())
    judging = Judging(judge, embedder, encoding)
    job = BehaviorJob(*common, judging) if request.behavior else Job(*common)
    if dry_run:
        return plan(job)

    report = job.carry_out(workspace, redact=redact, resume=resume, overwrite=overwrite)
    return Result(report, workspace.out)
