"""Write a run's result in a work folder, and move it into place only when it is complete."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from unlearner.core.digests import salted_hash
from unlearner.core.errors import InputError, LostProcess, RunError, reporting_os_errors
from unlearner.core.files import (
    PRIVATE_FILE,
    flush,
    make_private_folder,
    real_path,
    write_atomically,
)
from unlearner.core.wording import first_few
from unlearner.output import inventory, ownership
from unlearner.output.ownership import FORMAT_KEY, LOCK_FILE, REQUEST_FILE
from unlearner.report import Report, read_report
from unlearner.report.files import HTML_NAME, JSON_NAME

_FORMAT = 1


class Workspace:
    """An output folder, and the hidden work folder beside it."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out.parent / f".{out.name}.unlearner"
        self.staged = self.folder / ownership.STAGED
        """Where the result is written before `publish` moves it."""
        self.training_state = self.folder / "training.safetensors"
        self._previous = self.folder / ownership.PREVIOUS

    def check(self, *, resume: bool, overwrite: bool) -> None:
        """Refuse now whatever would stop the result from being moved into place."""
        with reporting_os_errors():
            self._check_output(may_replace=resume or overwrite)
            self._check_work_folder()

    def require_apart(self, model_folders: Iterable[Path]) -> None:
        for folder in model_folders:
            if self._contains(folder) or self.out.is_relative_to(folder):
                raise InputError(
                    f"The output {self.out} overlaps the input model {folder}, which is never "
                    "changed. Choose another output folder."
                )

    def require_outside(self, *inputs: object) -> None:
        """Refuse those of the inputs that are paths into a folder that the run replaces."""
        for given in inputs:
            if isinstance(given, str | Path) and self._contains(real_path(given)):
                raise InputError(
                    f"{given} cannot be inside the output folder {self.out} or its work folder, "
                    "which the run replaces. Move it, or choose another output folder."
                )

    def require_no_model(self) -> None:
        """Refuse an output folder in which new reports would replace a saved model."""
        if (self.out / "model").exists():
            raise InputError(f"{self.out} holds a model. Choose another folder for the reports.")

    @contextmanager
    def claim(self, request: dict[str, str], *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Lock the work folder, and clean it up afterwards.

        Its contents are kept after an interruption, so that the run can resume. They are deleted
        after success or failure.

        Args:
            request: The digest of each input, by its description. If empty, nothing can be resumed.
            resume: Continue from what an interrupted run saved.
            overwrite: Discard an interrupted run, and allow replacing an earlier result.
        """
        with ExitStack() as held:
            with reporting_os_errors(f"Cannot work in {self.folder}"):
                self._check_work_folder()
                held.enter_context(lock_folder(self.folder, self.out))
            held.callback(self._discard_if_unused)
            self._begin(request, resume=resume, overwrite=overwrite)
            try:
                yield
            except BaseException as error:
                self._restore_previous()
                is_interruption = isinstance(error, LostProcess) or not isinstance(error, Exception)
                if is_interruption and request:
                    self._delete(keeping=r"(?!result$).*")
                elif isinstance(error, InputError) and self.training_state.exists():
                    # The user can correct this error, so the training state is kept for --resume.
                    self._delete(keeping=r"lock|request\.json|budget-.*|training\..*")
                else:
                    self._discard()
                raise
            self._discard()

    def publish(self) -> None:
        for path in filter(Path.is_file, self.staged.rglob("*")):
            if path.is_relative_to(self.staged / "model"):
                # safetensors writes for the owner alone, and a server often runs as someone else.
                path.chmod(path.parent.stat().st_mode & 0o666)
            flush(path)
        # The folder may have appeared, or gained files, while the run was going.
        self._check_output(may_replace=True)
        if self.out.exists():
            shutil.copymode(self.out, self.staged)
            self.out.rename(self._previous)
        self.staged.rename(self.out)
        shutil.rmtree(self._previous, ignore_errors=True)

    def model_is_intact(self) -> bool:
        """Whether the output holds a saved model, with exactly the files that its report lists."""
        try:
            report = read_report(self.out)
            differences = inventory.compare_saved(report, self.out / "model")
        except (InputError, OSError):
            return False
        has_model = report.saved_as != "nothing" and "new" in report.fingerprints
        return has_model and not any(differences)

    def finished(self, identity: str, *, overwrite: bool) -> Report | None:
        """Return the report, if the same request has finished here and its result is complete."""
        if not (self.out / JSON_NAME).exists():
            return None
        report = read_report(self.out)
        if report.request_digest not in (identity, salted_hash(identity, report.request_digest)):
            if overwrite:
                return None
            raise InputError(
                f"Cannot resume: {self.out} holds a finished run with other inputs or settings. "
                "Add --overwrite to replace it."
            )
        has_model = report.saved_as == "nothing" or self.model_is_intact()
        if not has_model or not (self.out / HTML_NAME).exists():
            return None
        # A kill just after publishing leaves the work folder behind. Claiming it deletes it.
        with self.claim({}, resume=False, overwrite=True):
            return report

    def _contains(self, path: Path) -> bool:
        return path.is_relative_to(self.out) or path.is_relative_to(self.folder)

    def _check_output(self, *, may_replace: bool) -> None:
        out = self.out
        if out == Path.cwd() or os.path.ismount(out):
            raise InputError(f"{out} cannot be replaced. Name a folder inside it as the output.")
        parent = next(folder for folder in out.parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise InputError(f"Cannot create {out}: {parent} is not a writable folder.")
        if out.is_symlink() or (out.exists() and not out.is_dir()):
            kind = "link" if out.is_symlink() else "file"
            raise InputError(f"{out} already exists, and is a {kind}. Choose another folder.")
        if not out.exists() or not inventory.entries(out):
            return
        if foreign := ownership.foreign_in_result(out):
            raise InputError(
                f"{out} already exists and holds files that unlearner did not write, or that were "
                f"edited since: {first_few(foreign)}. They are never replaced. Move them away, or "
                "choose another output folder."
            )
        if not may_replace:
            raise InputError(f"{out} already exists. Choose another folder, or add --overwrite.")

    def _check_work_folder(self) -> None:
        folder, advice = self.folder, "Move it away, or choose another output folder."
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            kind = "link" if folder.is_symlink() else "file"
            raise InputError(f"{folder}, where the run would work, is a {kind}. {advice}")
        # It may be absent, or vanish as another run ends.
        with suppress(FileNotFoundError):
            if foreign := ownership.foreign_in_work_folder(folder):
                raise InputError(
                    f"{folder}, where the run would work, holds links or files that unlearner did "
                    f"not write: {first_few(foreign)}. {advice}"
                )

    def _begin(self, request: dict[str, str], *, resume: bool, overwrite: bool) -> None:
        self._restore_previous()
        # Another run may have finished since the first check.
        self.check(resume=resume, overwrite=overwrite)
        record, current = self.folder / REQUEST_FILE, {FORMAT_KEY: _FORMAT, **request}
        if resume and record.exists():
            saved = json.loads(record.read_bytes())
            changed = [key for key in saved | current if saved.get(key) != current.get(key)]
            if changed:
                raise InputError(
                    f"Cannot resume: {', '.join(changed)} changed since the interrupted run. "
                    "Repeat that run's command, or use --overwrite without --resume to start again."
                )
            self._delete(keeping=r"(?!(result|previous)$).*")
            return
        if self.training_state.exists() and not overwrite:
            raise InputError(
                f"An interrupted run was writing {self.out}. "
                "Add --resume to finish it, or --overwrite to start again."
            )
        self._delete(keeping=r"lock|request\.json")
        if left := sorted(inventory.entries(self.folder).keys() - {LOCK_FILE, REQUEST_FILE}):
            raise InputError(f"Cannot delete {first_few(left)} from {self.folder}.")
        with reporting_os_errors(f"Cannot write in {self.folder}", RunError):
            write_atomically(record, json.dumps(current))

    def _restore_previous(self) -> None:
        """Put the earlier result back, if a run stopped between the renames of `publish`."""
        if self._previous.exists() and not (self.out.exists() and any(self.out.iterdir())):
            self._previous.replace(self.out)

    def _discard(self) -> None:
        self._delete()
        with suppress(OSError):
            self.folder.rmdir()

    def _discard_if_unused(self) -> None:
        with suppress(OSError):
            if [path.name for path in self.folder.iterdir()] == [LOCK_FILE]:
                self._discard()

    def _delete(self, keeping: str = "") -> None:
        """Delete what we wrote, except below the top-level names that match `keeping`."""
        if not inventory.is_plain_folder(self.folder):
            return
        foreign = set(ownership.foreign_in_work_folder(self.folder))
        listed = inventory.entries(self.folder)
        # Delete a folder after its contents, and request.json last: it marks the rest as ours.
        for name in sorted(listed, key=lambda name: (name != REQUEST_FILE, name), reverse=True):
            if name not in foreign and not re.fullmatch(keeping, name.partition("/")[0]):
                with suppress(OSError):
                    _remove(listed[name])
        if not keeping:
            (self.folder / inventory.FINDER_FILE).unlink(missing_ok=True)


def lock_folder(folder: Path, out: Path) -> AcquireReturnProxy:
    """Create and lock the folder in which a run works on `out`. Use the result in a `with`."""
    make_private_folder(folder)
    try:
        return FileLock(folder / LOCK_FILE, timeout=0, mode=PRIVATE_FILE).acquire()
    except Timeout:
        raise InputError(f"Another run is writing {out}.") from None


def _remove(path: Path) -> None:
    if path.is_dir():
        (path / inventory.FINDER_FILE).unlink(missing_ok=True)
        path.rmdir()
    else:
        path.unlink()
