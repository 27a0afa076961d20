"""Judge any model against its original."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unlearner.core.hardware import Hardware
from unlearner.core.progress import Progress
from unlearner.data.records import Columns
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.request import read_request
from unlearner.pipeline.results import Result
from unlearner.targets.base import Names, Paths, Where

if TYPE_CHECKING:
    from unlearner.models import ModelLike


def audit(
    names: Names = (),
    *more_names: str,
    model: "ModelLike | Any",
    original: "ModelLike | Any",
    out: str | Path,
    tokenizer: Any = None,
    base: str | Path | None = None,
    served_name: str | None = None,
    about: str | None = None,
    alias: Names = (),
    keep: Names = (),
    training_data: Paths = (),
    id: Names = (),
    rows: str | Path | None = None,
    requests: str | Path | None = None,
    source: Paths = (),
    writer: "ModelLike | None" = None,
    records: str | Path | None = None,
    keep_records: str | Path | None = None,
    where: Where = (),
    behavior: str | None = None,
    examples: str | Path | None = None,
    judge: str | Path | None = None,
    embedder: str | None = None,
    probes: str | Path | None = None,
    secret: Names = (),
    must_work: str | Path | None = None,
    holdout: str | Path | None = None,
    reference: "ModelLike | None" = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    depth: Literal["quick", "full"] = "quick",
    tasks: Names = (),
    task_limit: int | None = None,
    threat: Literal["prompts", "weights"] = "prompts",
    redact: bool = False,
    details: str | Path | None = None,
    sign: str | Path | None = None,
    ledger: str | Path | None = None,
    keep_probes: bool = False,
    cache: bool | str | Path = False,
    seed: int = 0,
    device: str | None = None,
    hardware: Hardware | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Find whether `model` has forgotten what `original` knew, and write a report to `out`.

    Each model is a Hugging Face id, a folder, a GGUF file, a URL, a `(model, tokenizer)` pair, or
    a loaded model that goes with `tokenizer`. Neither is changed.
    Raises `InputError` or `RunError`, as `forget` does.
    """
    names = [*([names] if isinstance(names, str) else names), *more_names]
    tasks = [tasks] if isinstance(tasks, str) else list(tasks)
    options = {
        "names": names,
        "new": model,
        "original": original,
        "out": out,
        "tokenizer": tokenizer,
        "base": base,
        "served_name": served_name,
        "about": about,
        "alias": alias,
        "keep": keep,
        "training_data": training_data,
        "id": id,
        "rows": rows,
        "requests": requests,
        "source": source,
        "writer": writer,
        "records": records,
        "keep_records": keep_records,
        "where": where,
        "behavior": behavior,
        "examples": examples,
        "judge": judge,
        "embedder": embedder,
        "probes": probes,
        "secret": secret,
        "must_work": must_work,
        "holdout": holdout,
        "reference": reference,
        "columns": columns,
        "encoding": encoding,
        "depth": depth,
        "tasks": tasks,
        "task_limit": task_limit,
        "threat": threat,
        "redact": redact,
        "details": details,
        "sign": sign,
        "ledger": ledger,
        "keep_probes": keep_probes,
        "cache": cache,
        "seed": seed,
        "device": device,
        "hardware": hardware,
        "overwrite": overwrite,
        "progress": progress,
    }
    config = RunConfig.of(options, trains=False, audits=True)
    request = read_request(config, progress or Progress())

    from unlearner.pipeline.opening import begin
    from unlearner.pipeline.runner import run_audit

    return request.result(run_audit(begin(request, progress or Progress())))
