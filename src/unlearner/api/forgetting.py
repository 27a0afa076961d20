"""The main job."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unlearner.core.hardware import Hardware
from unlearner.core.progress import Progress
from unlearner.data.records import Columns
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.request import read_request
from unlearner.pipeline.results import Plan, Result
from unlearner.targets.base import Names, Paths, Where

if TYPE_CHECKING:
    from unlearner.methods import Method
    from unlearner.models import ModelLike


def forget(
    names: Names = (),
    *more_names: str,
    model: "ModelLike | Any",
    out: str | Path,
    tokenizer: Any = None,
    base: str | Path | None = None,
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
    columns: Columns | None = None,
    encoding: str | None = None,
    behavior: str | None = None,
    examples: str | Path | None = None,
    max_examples: int | None = None,
    probes: str | Path | None = None,
    secret: Names = (),
    must_work: str | Path | None = None,
    judge: str | Path | None = None,
    embedder: str | None = None,
    method: "str | Method" = "default",
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    seed: int = 0,
    device: str | None = None,
    hardware: Hardware | None = None,
    adapter: bool = False,
    dtype: Literal["same", "float32", "bfloat16", "float16"] = "same",
    audit: bool = True,
    threat: Literal["prompts", "weights"] = "prompts",
    redact: bool = False,
    details: str | Path | None = None,
    sign: str | Path | None = None,
    ledger: str | Path | None = None,
    keep_probes: bool = False,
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
    options = {
        "names": names,
        "original": model,
        "out": out,
        "tokenizer": tokenizer,
        "base": base,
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
        "columns": columns,
        "encoding": encoding,
        "behavior": behavior,
        "examples": examples,
        "max_examples": max_examples,
        "probes": probes,
        "secret": secret,
        "must_work": must_work,
        "judge": judge,
        "embedder": embedder,
        "method": method,
        "settings": settings,
        "config": config,
        "seed": seed,
        "device": device,
        "hardware": hardware,
        "adapter": adapter,
        "dtype": dtype,
        "threat": threat,
        "redact": redact,
        "details": details,
        "sign": sign,
        "ledger": ledger,
        "keep_probes": keep_probes,
        "resume": resume,
        "overwrite": overwrite,
        "progress": progress,
    }
    run_config = RunConfig.of(options, trains=True, audits=audit or dry_run)
    request = read_request(run_config, progress or Progress())

    from unlearner.pipeline.opening import begin
    from unlearner.pipeline.planning import plan
    from unlearner.pipeline.runner import run_forget

    state = begin(request, progress or Progress())
    return plan(state) if dry_run else request.result(run_forget(state))
