"""Forget in an agent's memory and in its model's weights, so that neither restores the other."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ValidationError

from unlearner.api import request as requests
from unlearner.api.settings import gather
from unlearner.api.workspace import MEMORY_FILE, Workspace
from unlearner.data.digests import digest
from unlearner.data.errors import InputError
from unlearner.data.files import replacing
from unlearner.data.hardware import Hardware
from unlearner.data.progress import Progress
from unlearner.memory import Memory, Receipt
from unlearner.memory.entries import Selector
from unlearner.report import Report, read_report

if TYPE_CHECKING:
    from unlearner.model import ModelLike


class Leaks(BaseModel):
    """Of so many facts that were asked for, how many each way still gives."""

    asked: int
    memory: int
    weights: int
    both: int
    memories: list[str]
    """The ids of remaining memories that hold one, with no lineage to show it."""


class _Saved(BaseModel):
    format: Literal[1] = 1
    receipt: Receipt
    leaks: Leaks


@dataclass(frozen=True)
class MemoryResult:
    receipt: Receipt
    leaks: Leaks
    report: Report
    out: Path

    @property
    def is_forgotten(self) -> bool:
        leaks = self.leaks
        is_tight = not leaks.memory and max(leaks.weights, leaks.both) <= leaks.asked / 10
        return is_tight and not self.receipt.pending and self.report.verdict == "forgotten"


def forget_memory(
    memory: Memory | str | Path,
    ids: Sequence[str] = (),
    *,
    subject: str | None = None,
    source: str | None = None,
    model: "ModelLike | Any",
    out: str | Path,
    tokenizer: Any = None,
    method: str = "default",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | None = None,
    hardware: Hardware | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> MemoryResult:
    """Block, prune, unlearn, probe and purge. After an interruption, call it again the same way."""
    selector, values = Selector(ids, subject, source), gather(None, settings)
    requests.require_basics(seed, out)
    workspace = Workspace(Path(out).expanduser().resolve())
    workspace.check(resume=True, overwrite=overwrite)
    opened = nullcontext(memory) if isinstance(memory, Memory) else Memory(memory, create=False)
    with opened as store:
        erasure = store.erasure
        if store.path.is_relative_to(workspace.out):
            raise InputError("The memory store cannot be inside the output folder.")
        selected = store.forget(ids, subject=subject, source=source, dry_run=True).selected
        saved = _saved(workspace)
        is_covered = saved and {entry.id for entry in selected} <= set(saved.receipt.removed)
        if saved and is_covered and erasure.was_asked(selector, saved.receipt.id):
            return _purged(store, workspace, saved)
        if not selected:
            raise InputError("No memory matches, so there are no facts for the model to forget.")
        # Held memories are the ones that an interrupted run has blocked.
        resume = not overwrite and any(store.get(entry.id) is None for entry in selected)
        workspace.check(resume=resume, overwrite=overwrite)

        # Importing torch takes seconds, so the mistakes above are reported first.
        from unlearner.api.memory_job import MemoryJob

        given = model if tokenizer is None else (model, tokenizer)
        job = MemoryJob(
            store, given, method, values, seed, device, hardware, progress or Progress()
        )
        job.check(selected, workspace)
        request = erasure.block(selector, hold=True)
        erasure.remove(request)
        held, since = erasure.held(request)
        job.unlearn(held, since, workspace, resume=resume, overwrite=overwrite)
        leaks = Leaks(**job.probe(held, workspace))
        saved = _Saved(receipt=erasure.receipt(request), leaks=leaks)
        _save(workspace, saved)
        return _purged(store, workspace, saved)


def _purged(store: Memory, workspace: Workspace, saved: _Saved) -> MemoryResult:
    report, request = read_report(workspace.out), saved.receipt.id
    store.erasure.release(request, str(report.verdict), digest([report.fingerprints["new"].files]))
    receipt = store.erasure.complete(request)
    _save(workspace, _Saved(receipt=receipt, leaks=saved.leaks))
    return MemoryResult(receipt, saved.leaks, report, workspace.out)


def _saved(workspace: Workspace) -> _Saved | None:
    try:
        return _Saved.model_validate_json((workspace.out / MEMORY_FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def _save(workspace: Workspace, saved: _Saved) -> None:
    with replacing(workspace.out / MEMORY_FILE) as draft:
        draft.write_text(saved.model_dump_json(indent=2), encoding="utf-8")
