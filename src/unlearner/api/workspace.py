"""Stage a run beside its output folder, so that the result appears whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from unlearner.api.request import sealed
from unlearner.data.errors import InputError, LostProcess, RunError
from unlearner.data.files import flush, replacing
from unlearner.report import Report, read_report

T = TypeVar("T")

_FORMAT = 1
MEMORY_FILE = "memory.json"
_RESULT_ENTRIES = {
    *("model", "report.json", "report.html", MEMORY_FILE, f"{MEMORY_FILE}.draft", ".DS_Store")
}


@dataclass(frozen=True)
class Workspace:
    out: Path

    @property
    def folder(self) -> Path:
        return self.out.with_name(f".{self.out.name}.unlearner")

    @property
    def staged(self) -> Path:
        return self.folder / "result"

    @property
    def training_state(self) -> Path:
        return self.folder / "training.safetensors"

    def check(self, *, resume: bool, overwrite: bool) -> None:
        """Refuse now whatever would stop the result from being moved into place."""
        out = self.out
        if out == Path.cwd() or os.path.ismount(out):
            raise InputError(f"{out} cannot be replaced. Name a folder inside it as the output.")
        parent = next(folder for folder in out.parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"Cannot create {out}: {parent} is not a writable folder.")
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} already exists, and is a file. Choose another output folder.")
        if not out.exists() or not any(out.iterdir()):
            return
        if not self._holds_only_a_result():
            raise InputError(
                f"{out} already exists and holds files that unlearner did not write, so it is "
                "never replaced. Choose another output folder."
            )
        if not (overwrite or resume):
            raise InputError(f"{out} already exists. Choose another folder, or add --overwrite.")

    @contextmanager
    def claim(self, request: dict[str, str], *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder. `request` maps each input's description to its digest.

        What is saved here outlives an interruption, for a later run to resume.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing {self.out}.") from None
        try:
            self._begin(request, resume=resume, overwrite=overwrite)
            try:
                yield
            except LostProcess:
                raise
            except (InputError, RunError) as error:
                # Training is not thrown away over something that the user can put right.
                if isinstance(error, RunError) or not self.training_state.exists():
                    self._discard()
                raise
            finally:
                self._restore_previous()
                shutil.rmtree(self.staged, ignore_errors=True)
            self._discard()
        finally:
            lock.release()

    def recall(self, name: str, kind: type[T]) -> T | None:
        """The value that an interrupted run saved."""
        path = self.folder / f"{name}.json"
        return TypeAdapter(kind).validate_json(path.read_bytes()) if path.exists() else None

    def remember(self, name: str, value: T) -> T:
        with replacing(self.folder / f"{name}.json") as draft:
            draft.write_bytes(TypeAdapter(type(value)).dump_json(value))
        return value

    def publish(self) -> None:
        for path in filter(Path.is_file, self.staged.rglob("*")):
            flush(path)
        # The folder may have appeared, or gained files, while the run was going.
        self.check(resume=False, overwrite=True)
        if self.out.exists():
            self.out.rename(self._previous)
        self.staged.rename(self.out)

    def require_apart(self, model_folders: Iterable[Path]) -> None:
        for folder in model_folders:
            if folder.is_relative_to(self.out) or self.out.is_relative_to(folder):
                raise InputError(
                    f"The output {self.out} overlaps the input model {folder}, which is never "
                    "changed. Choose another output folder."
                )

    def finished(self, identity: str, *, overwrite: bool) -> Report | None:
        """The report, if this very request has already run to its end here."""
        if not self._holds_only_a_result():
            return None
        report = read_report(self.out)
        if report.request_digest in (identity, sealed(identity, report.request_digest)):
            # A kill just after publishing leaves the training text behind.
            with self.claim({}, resume=False, overwrite=True):
                return report
        if not overwrite:
            raise InputError(
                f"Cannot resume: {self.out} holds a finished run with other inputs or settings. "
                "Add --overwrite to replace it."
            )
        return None

    @property
    def _previous(self) -> Path:
        return self.folder / "previous"

    def _begin(self, request: dict[str, str], *, resume: bool, overwrite: bool) -> None:
        self._restore_previous()
        # Another run may have finished since the first check.
        self.check(resume=resume, overwrite=overwrite)
        record, current = self.folder / "request.json", {"unlearner's format": _FORMAT, **request}
        if resume and record.exists():
            saved = json.loads(record.read_bytes())
            if changed := [
                key for key in {**saved, **current} if saved.get(key) != current.get(key)
            ]:
                raise InputError(
                    f"Cannot resume: {', '.join(changed)} changed since the interrupted run. "
                    "Repeat that run's command, or use --overwrite without --resume to start again."
                )
            self._clear(self.staged, self._previous)
            return
        if self.training_state.exists() and not overwrite:
            raise InputError(
                f"An interrupted run was writing {self.out}. "
                "Add --resume to finish it, or --overwrite to start again."
            )
        record.unlink(missing_ok=True)
        self._clear(*(path for path in self.folder.iterdir() if path.name != "lock"))
        with replacing(record) as draft:
            draft.write_text(json.dumps(current), encoding="utf-8")

    def _restore_previous(self) -> None:
        if self._previous.exists() and not self.out.exists():
            self._previous.rename(self.out)

    def _discard(self) -> None:
        self._restore_previous()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _holds_only_a_result(self) -> bool:
        try:
            read_report(self.out)
        except InputError:
            return False
        return {path.name for path in self.out.iterdir()} <= _RESULT_ENTRIES

    @staticmethod
    def _clear(*paths: Path) -> None:
        for path in paths:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
