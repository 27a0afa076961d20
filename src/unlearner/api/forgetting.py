"""`forget` and `audit`, which share most of their options."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from unlearner.core.hardware import Hardware
from unlearner.core.progress import Progress
from unlearner.data.records import Columns
from unlearner.pipeline.config import RunConfig, read_request
from unlearner.pipeline.results import Plan, Result
from unlearner.targets.base import Depth, Names, Paths, Where, as_list

if TYPE_CHECKING:
    from unlearner.methods import Method
    from unlearner.models import ModelLike


class RunOptions(TypedDict, total=False):
    """The keywords of any run. `forget` describes them, and `RunConfig` has the defaults."""

    tokenizer: Any
    base: str | Path | None
    overwrite: bool
    seed: int
    device: str | None
    hardware: Hardware | None
    progress: Progress | None


class SharedOptions(RunOptions, total=False):
    """The keywords of both `forget` and `audit`."""

    about: str | None
    alias: Names
    keep: Names
    source: Paths
    writer: "ModelLike | None"
    training_data: Paths
    id: Names
    rows: str | Path | None
    requests: str | Path | None
    records: str | Path | None
    keep_records: str | Path | None
    where: Where
    behavior: str | None
    examples: str | Path | None
    judge: str | Path | None
    embedder: str | None
    columns: Columns | None
    encoding: str | None
    probes: str | Path | None
    secret: Names
    must_work: str | Path | None
    threat: Literal["prompts", "weights"]
    redact: bool
    details: str | Path | None
    sign: str | Path | None
    ledger: str | Path | None
    keep_probes: bool


class ForgetOptions(SharedOptions, total=False):
    max_examples: int | None
    method: "str | Method"
    settings: Mapping[str, Any] | None
    config: str | Path | None
    adapter: bool
    dtype: Literal["same", "float32", "bfloat16", "float16"]
    resume: bool


class AuditOptions(SharedOptions, total=False):
    served_name: str | None
    holdout: str | Path | None
    reference: "ModelLike | None"
    depth: Depth
    task_limit: int | None
    cache: bool | str | Path


def forget(
    names: Names = (),
    *more_names: str,
    model: "ModelLike | Any",
    out: str | Path,
    audit: bool = True,
    dry_run: bool = False,
    **options: Unpack[ForgetOptions],
) -> Result | Plan:
    """Make a model forget one target, and write the new model and its reports to a folder.

    The target is given by names, by `training_data`, by `records` or by `behavior`.

    Args:
        names: The people, works or topics to forget, as one name or a list.
        more_names: Further names.
        model: A Hugging Face id, a folder, a `(model, tokenizer)` pair, or a loaded model together
            with `tokenizer`. It is never changed.
        out: The output folder.
        audit: Whether to audit the new model. Without an audit there is no verdict.
        dry_run: Return a `Plan`, and train and write nothing.

    Keyword Args:
        tokenizer: The tokenizer of a loaded model.
        base: The model that the fine-tuning started from.
        about: Who is meant, if several subjects have the name.
        alias: Other names of the subject.
        keep: Subjects that the model must still know.
        source: Documents about the name.
        writer: Another model that writes the texts about the name.
        training_data: The files or folders in which to find the person's rows.
        id: The person's customer numbers, e-mail addresses or phone numbers.
        rows: A corrected output of `find --json`. Only its rows are the person's.
        requests: A table of several people to erase.
        records: A file of records to forget.
        keep_records: A file of records to keep.
        where: Selects the rows of `records` to forget, as "COLUMN=VALUE", a list or a dictionary.
        behavior: A way of speaking to remove, such as "toxicity".
        examples: Labelled texts of the behaviour, or texts with their rewrites.
        max_examples: The most unwanted texts to train on.
        judge: A text classifier that detects the behaviour, or a labelled file to fit one to.
        embedder: The sentence model of a fitted judge.
        columns: Which columns contain the prompts and replies. They are detected by default.
        encoding: The encoding of text files. It is detected by default.
        probes: A file of your own questions for the audit.
        secret: Texts that no reply may contain.
        must_work: A file of prompts that the model must still answer.
        threat: "prompts" by default. With "weights", attacks on the weights affect the verdict.
        method: A method's name, the path of a `.py` file, or a `Method`. "default" if omitted.
        settings: The method's settings. They override `config`.
        config: A TOML file of the method's settings.
        adapter: Save a LoRA adapter instead of merged weights.
        dtype: The type of the saved weights. By default it is the same as the original's.
        redact: Leave names, questions and replies out of the reports.
        details: Where to write a private report that is not redacted.
        sign: An Ed25519 private key with which to sign a receipt.
        ledger: A ledger in which to record the request.
        keep_probes: Store each person's prompts and secrets in the ledger, for `recheck`.
        resume: Finish an interrupted run.
        overwrite: Replace an earlier result.
        seed: Fixes the random choices. It is 0 by default.
        device: A device such as "cuda:0". By default, the first present of CUDA, MPS and the CPU.
        hardware: The options for memory and precision.
        progress: Receives progress and warnings. Without it, nothing is printed.

    Raises:
        InputError: If the request cannot be carried out as given.
        RunError: If the work started and failed.
    """
    require_known("forget", options, ForgetOptions)
    names, audit = [*as_list(names), *more_names], audit or dry_run
    config, target = read_request(
        RunConfig(command="forget", names=names, original=model, out=out, audit=audit, **options)
    )

    # Importing torch takes seconds, so mistakes in the request are reported first.
    from unlearner.pipeline import opening, planning, stages

    state = opening.begin(config, target)
    return planning.plan(state) if dry_run else stages.run_forget(state)


def audit(
    names: Names = (),
    *more_names: str,
    model: "ModelLike | Any",
    original: "ModelLike | Any",
    out: str | Path,
    tasks: Names = (),
    **options: Unpack[AuditOptions],
) -> Result:
    """Check whether `model` has forgotten what `original` knew, and write the reports to `out`.

    The target, the errors and the keywords of `SharedOptions` are as in `forget`.

    Args:
        names: The people, works or topics, as one name or a list.
        more_names: Further names.
        model: The model to check: anything that `forget` takes, a GGUF file or a URL.
        original: The model that it was made from. Neither model is changed.
        out: The output folder.
        tasks: Tasks of lm-evaluation-harness on which to compare the models.

    Keyword Args:
        served_name: Which of a server's models to use.
        holdout: Similar records that the model never learnt, for membership inference.
        reference: A model that never learnt the target.
        depth: "quick" by default. "full" runs more checks.
        task_limit: The most examples of each task.
        cache: A folder in which to store the original's results, or True for the usual one.
    """
    require_known("audit", options, AuditOptions)
    given: dict[str, Any] = {"names": [*as_list(names), *more_names], "tasks": as_list(tasks)}
    config, target = read_request(
        RunConfig(command="audit", new=model, original=original, out=out, **given, **options)
    )

    from unlearner.pipeline import opening, stages

    return stages.run_audit(opening.begin(config, target))


def require_known(function: str, options: Mapping[str, Any], declared: type) -> None:
    """Python does not check `**options` against its `TypedDict`."""
    if unknown := options.keys() - declared.__annotations__:
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")
