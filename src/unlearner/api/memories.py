"""Remove facts from an agent's memory and from its model, so that neither restores the other."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from pydantic import BaseModel, ValidationError

from unlearner.api.forgetting import RunOptions, require_known
from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.files import write_atomically
from unlearner.memory import Memory, Receipt
from unlearner.memory.entries import Mentions, Selector
from unlearner.output.ownership import MEMORY_FILE
from unlearner.output.workspace import Workspace
from unlearner.pipeline.config import RunConfig
from unlearner.report import Report, read_report

if TYPE_CHECKING:
    from unlearner.models import ModelLike

_MOST_LEAKED = 0.1
"""The share of the facts that the model may still reveal, as in the audit's margin."""
_REMOVED = "These memories were already removed, so no facts are left for a model to forget."


class MemoryOptions(RunOptions, total=False):
    method: str
    settings: Mapping[str, Any] | None


class LeakCounts(BaseModel):
    """How many of the facts are still revealed by the store, by the model, and by both together."""

    asked: int
    memory: int
    weights: int
    both: int
    memories: list[str]
    """The ids of remaining memories that contain a fact, but are not linked to it."""


class _MemoryFile(BaseModel):
    """The contents of memory.json."""

    format: Literal[1, 2] = 2
    receipt: Receipt
    leaks: LeakCounts
    settings: str | None = None
    """The digest of the method's settings. Format 1 has none."""


@dataclass(frozen=True)
class MemoryResult:
    """What `forget_memory` removed from the store, and what the audit of the model found."""

    receipt: Receipt
    leaks: LeakCounts
    report: Report
    out: Path

    @property
    def is_forgotten(self) -> bool:
        leaks = self.leaks
        is_gone = not leaks.memory and max(leaks.weights, leaks.both) <= _MOST_LEAKED * leaks.asked
        return is_gone and self.receipt.status == "done" and self.report.verdict == "forgotten"


def forget_memory(
    memory: Memory | str | Path,
    ids: Sequence[str] = (),
    *,
    subject: str | None = None,
    source: str | None = None,
    mentions: Mentions = "review",
    model: "ModelLike | Any",
    out: str | Path,
    **options: Unpack[MemoryOptions],
) -> MemoryResult:
    """Remove memories from a store, and their facts from a model.

    After an interruption, call it again in the same way. Unless the model forgets, the memories
    stay blocked and their texts are kept for another try. `Memory.forget` erases those texts.

    Args:
        memory: The store, or its file.
        ids: The memories to forget. Give these, `subject` or `source`.
        subject: Forget the memories about this subject.
        source: Forget the memories from this source.
        mentions: As in `Memory.forget`. With `remove`, the model forgets those memories too.
        model: A Hugging Face id, a folder or a loaded model, as in `forget`. It is never changed.
        out: The output folder.

    Keyword Args:
        tokenizer: The tokenizer of a loaded model.
        base: The model that the fine-tuning started from.
        method: The name of a method that changes weights.
        settings: The method's settings.
        seed: Fixes the random choices.
        device: Where the model runs.
        hardware: The options for memory and precision.
        overwrite: Replace an earlier result.
        progress: Receives progress and warnings.
    """
    require_known("forget_memory", options, MemoryOptions)
    config = RunConfig(command="forget", original=model, out=out, redact=True, **options)
    selector, workspace = Selector(ids, subject, source, mentions=mentions), config.workspace
    workspace.check(resume=True, overwrite=config.overwrite)
    opened = nullcontext(memory) if isinstance(memory, Memory) else Memory(memory, create=False)
    with opened as store:
        workspace.require_outside(store.path)
        preview = store.erasure.preview(selector)
        if not preview.matched:
            raise InputError(preview.complaint)
        selected = preview.selected
        finished = None if selected else _finished(store, selector, workspace)
        # A selected memory that cannot be read was blocked by an interrupted run.
        resume = not config.overwrite and any(store.get(entry.id) is None for entry in selected)
        workspace.check(resume=resume or bool(finished), overwrite=config.overwrite)

        # Importing torch takes seconds, so the mistakes above are reported first.
        from unlearner.api.memory_job import MemoryJob

        job = MemoryJob(store, config)
        if finished:
            same_settings = finished.settings in (None, job.settings_digest())
            if not same_settings or not job.matches(read_report(workspace.out)):
                raise InputError(
                    f"{workspace.out} was made with another model or other settings. {_REMOVED}"
                )
            if mentions == "keep":
                store.forget(subject=subject, mentions=mentions)
            return _conclude(store, workspace, finished)
        job.check(selected)
        request = store.erasure.hold(selector)
        leaks = LeakCounts(**job.probe(job.unlearn(request, resume=resume)))
        receipt = store.erasure.receipt(request)
        saved = _MemoryFile(receipt=receipt, leaks=leaks, settings=job.settings_digest())
        _save(workspace, saved)
        return _conclude(store, workspace, saved)


def _finished(store: Memory, selector: Selector, workspace: Workspace) -> _MemoryFile:
    """Return the result of the run that removed these memories, if its model is unchanged."""
    try:
        saved = _MemoryFile.model_validate_json((workspace.out / MEMORY_FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        raise InputError(_REMOVED) from None
    if not store.erasure.was_asked(selector, saved.receipt.id):
        raise InputError(_REMOVED)
    if not workspace.model_is_intact():
        raise InputError(f"{workspace.out / 'model'} is missing, or was changed. {_REMOVED}")
    return saved


def _conclude(store: Memory, workspace: Workspace, saved: _MemoryFile) -> MemoryResult:
    """Record the verdict in the store, and erase the blocked texts if the model has forgotten."""
    report, request, leaks = read_report(workspace.out), saved.receipt.id, saved.leaks
    model_digest = digest([report.fingerprints["new"].files])
    store.erasure.record_verdict(request, str(report.verdict), model_digest)
    # If a remaining memory contains a fact, the agent's reply is no evidence about the weights.
    from_weights = max(leaks.weights, 0 if leaks.memory else leaks.both)
    # After `not_known` the texts are kept too: the model may be the wrong one.
    if report.verdict == "forgotten" and from_weights <= _MOST_LEAKED * leaks.asked:
        store.erasure.release(request)
    receipt = store.erasure.complete(request)
    _save(workspace, _MemoryFile(receipt=receipt, leaks=leaks, settings=saved.settings))
    return MemoryResult(receipt, leaks, report, workspace.out)


def _save(workspace: Workspace, saved: _MemoryFile) -> None:
    write_atomically(workspace.out / MEMORY_FILE, saved.model_dump_json(indent=2))
