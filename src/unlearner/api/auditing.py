"""Judge any model against its original."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unlearner.api import request as requests
from unlearner.api.request import Names, Request, Where
from unlearner.api.results import Result
from unlearner.api.workspace import Workspace
from unlearner.data.cache import cache_folder, usual_cache
from unlearner.data.errors import InputError
from unlearner.data.hardware import Hardware
from unlearner.data.progress import Progress
from unlearner.data.records import Columns, check_disjoint, read_records

if TYPE_CHECKING:
    from unlearner.model import ModelLike

_MOST_QUESTIONS = 2000


def audit(
    names: Names = (),
    *more_names: str,
    model: "ModelLike | Any",
    original: "ModelLike | Any",
    out: str | Path,
    tokenizer: Any = None,
    about: str | None = None,
    alias: Names = (),
    keep: Names = (),
    records: str | Path | None = None,
    keep_records: str | Path | None = None,
    where: Where = (),
    behavior: str | None = None,
    examples: str | Path | None = None,
    judge: str | Path | None = None,
    embedder: str | None = None,
    probes: str | Path | None = None,
    holdout: str | Path | None = None,
    reference: "ModelLike | None" = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    depth: Literal["quick", "full"] = "quick",
    tasks: Names = (),
    task_limit: int | None = None,
    redact: bool = False,
    cache: bool | str | Path = False,
    seed: int = 0,
    device: str | None = None,
    hardware: Hardware | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Find whether `model` has forgotten what `original` knew, and write a report to `out`.

    Each model is a Hugging Face id, a folder, a `(model, tokenizer)` pair, or a loaded model that
    goes with `tokenizer`. Neither is changed. Raises `InputError` or `RunError`, as `forget` does.
    """
    names = [*([names] if isinstance(names, str) else names), *more_names]
    tasks = [tasks] if isinstance(tasks, str) else list(tasks)
    columns = columns or Columns()
    if depth not in ("quick", "full"):
        raise InputError(f"The depth is quick or full, not {depth!r}.")
    if records is None and (keep_records is not None or holdout is not None):
        raise InputError("--keep-records and --holdout go with --records.")
    if records is None and probes is None and columns != Columns():
        raise InputError("The column options go with --records or --probes.")
    if task_limit is not None and (not tasks or task_limit < 1):
        raise InputError("--task-limit goes with --task, and is at least 1.")
    requests.require_basics(seed, out)
    requests.require_one_kind(records, behavior, names, about, alias, keep)
    requests.require_only_with("--records", records, where=where)
    requests.require_only_with(
        "--behavior", behavior, examples=examples, judge=judge, embedder=embedder
    )
    if behavior is not None:
        if reference is not None or (examples is None and probes is None):
            raise InputError("--behavior needs --examples or --probes, and takes no --reference.")
        request, probes = requests.by_behavior(behavior, examples, probes, None, encoding), None
    elif records is not None:
        request = requests.by_records(records, keep_records, columns, where, encoding)
    else:
        request = _request(names, about, alias, keep, probes)
    is_for_membership = holdout is not None or (reference is not None and request.goal != "options")
    if depth == "quick" and is_for_membership:
        raise InputError(
            "--holdout and --reference are for membership inference: add --depth full."
        )
    questions, outsiders = (
        read_records(file, columns, encoding=encoding) if file is not None else None
        for file in (probes, holdout)
    )
    if questions and len(questions) > _MOST_QUESTIONS:
        raise InputError(
            f"{probes} holds {len(questions):,} questions; the limit is {_MOST_QUESTIONS:,}. "
            "Give it as --records, which takes a sample."
        )
    if outsiders:
        check_disjoint([*request.records, *request.keep_records], outsiders, "learnt and held out")
    workspace = Workspace(Path(out).expanduser().resolve())
    inputs = (records, keep_records, examples, probes, holdout, judge, embedder, *tasks)
    # A redacted audit is to leave no forgotten text anywhere, unless a cache is named.
    cache = False if redact and cache is True else cache
    workspace.require_outside(*inputs, usual_cache() if cache is True else cache)
    if (workspace.out / "model").exists():
        raise InputError(f"{workspace.out} holds a model. Choose another folder for the audit.")
    workspace.check(resume=False, overwrite=overwrite)

    # Importing torch takes seconds, so the mistakes above are reported first.
    from unlearner.api.audit_job import AuditJob
    from unlearner.api.behaviors import BehaviorAuditJob, Judging
    from unlearner.evidence.harness import Tasks
    from unlearner.model import Checkpoint, open_checkpoint

    def opened(given: Any) -> Checkpoint:
        is_bare = tokenizer is not None and not isinstance(given, str | Path | tuple)
        found = open_checkpoint((given, tokenizer) if is_bare else given, device, hardware=hardware)
        if found.ranks.count > 1:
            raise InputError("`audit` runs in one process. Start it without torchrun.")
        workspace.require_apart(found.folders)
        return found

    judging = Judging(judge, embedder, encoding)
    kind = partial(BehaviorAuditJob, judging=judging) if behavior else AuditJob
    job = kind(
        request=request,
        questions=questions,
        holdout=outsiders,
        original=opened(original),
        new=opened(model),
        reference=None if reference is None else opened(reference),
        depth=depth,
        tasks=Tasks(tasks, task_limit),
        seed=seed,
        listener=progress or Progress(),
    )
    folder = cache_folder(cache)
    with workspace.claim({}, resume=False, overwrite=overwrite):
        return Result(job.run(workspace, folder, redact=redact), workspace.out)


def _request(
    names: list[str],
    about: str | None,
    alias: Names,
    keep: Names,
    probes: str | Path | None,
) -> Request:
    if names or about or alias or keep:
        return requests.by_name(names, about, alias, keep)
    if probes is None:
        raise InputError("Say what should be forgotten: a name, --records, --behavior or --probes.")
    return Request([str(probes)])
