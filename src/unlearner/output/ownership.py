"""Tell the files that unlearner wrote from all others. Only its own are deleted or replaced.

Each `foreign_in_*` function lists the other files in one kind of folder. A link is always foreign.
"""

import json
import re
from pathlib import Path

from unlearner.core.companions import is_companion
from unlearner.core.errors import InputError, reporting_os_errors
from unlearner.core.files import DRAFT
from unlearner.core.wording import first_few
from unlearner.output import inventory
from unlearner.output.inventory import entries, is_plain_file, is_plain_folder
from unlearner.report import Report, read_report
from unlearner.report.files import HTML_NAME, JSON_NAME, untouched
from unlearner.report.results import RESULTS_NAME, Results

MEMORY_FILE, RECEIPT_FILE = "memory.json", "receipt.json"
REQUESTS_FOLDER = "requests"
"""It contains a folder of reports for each request of a batch."""
LOCK_FILE, REQUEST_FILE, FORMAT_KEY = "lock", "request.json", "unlearner's format"
STAGED, PREVIOUS = "result", "previous"
SAVED_VALUE = r"(case|data|probes|before(-[\w-]+)?|budget-\w+)\.json"

_TEMPORARY = rf"{DRAFT}|\.tmp[A-Za-z0-9]{{6}}"
"""The names of temporary files: ours, and those that safetensors writes."""
_WORK_FILE = re.compile(rf"{SAVED_VALUE}|training(\.\d+)*\.safetensors|{_TEMPORARY}")
_REPORT_FILE = rf"{re.escape(JSON_NAME)}|{re.escape(HTML_NAME)}|{re.escape(RECEIPT_FILE)}|{DRAFT}"
_RESULT_FILE = re.compile(
    rf"model|{re.escape(MEMORY_FILE)}|{_REPORT_FILE}|{REQUESTS_FOLDER}(/[^/]+(/({_REPORT_FILE}))?)?"
)
_FINE_TUNE = r"taught-[0-9a-f]{16}"
_CELL_FILE = re.compile(
    rf"cells/([^/]+-[0-9a-f]{{32}}\.json|{_FINE_TUNE}\.safetensors|{_TEMPORARY})"
)


def foreign_in_result(out: Path) -> list[str]:
    present = entries(out)
    ours = _reports_in(out)
    if JSON_NAME in ours and is_plain_file(out / JSON_NAME):
        ours |= _of_saved_model(read_report(out), out / "model")
        if _has_fields(out / MEMORY_FILE, "format", "receipt", "leaks"):
            ours.add(MEMORY_FILE)
        for name, path in present.items():
            if path.parent == out / REQUESTS_FOLDER and (reports := _reports_in(path)):
                ours |= {REQUESTS_FOLDER, name, *(f"{name}/{file}" for file in reports)}
    return _foreign(present, ours)


def _reports_in(folder: Path) -> set[str]:
    ours = untouched(folder / JSON_NAME, Report)
    if JSON_NAME in ours and _has_fields(folder / RECEIPT_FILE, "format", "reports", "signature"):
        ours.add(RECEIPT_FILE)
    return ours


def foreign_in_work_folder(folder: Path) -> list[str]:
    present = entries(folder)
    ours = _lock(folder)
    if _has_fields(folder / REQUEST_FILE, FORMAT_KEY):
        ours.add(REQUEST_FILE)
        for name, path in present.items():
            top, _, below = name.partition("/")
            if top not in (STAGED, PREVIOUS):
                is_ours = _WORK_FILE.fullmatch(name) and not path.is_dir()
            elif below.startswith("model/"):
                # It may be half written, so there is no list to compare it with.
                is_ours = path.is_dir() or _could_be_saved(path)
            else:
                is_ours = not below or bool(_RESULT_FILE.fullmatch(below))
            if is_ours:
                ours.add(name)
    return _foreign(present, ours)


def foreign_in_benchmark(out: Path) -> list[str]:
    present = entries(out)
    ours = untouched(out / RESULTS_NAME, Results)
    if is_plain_folder(out / "cells"):
        ours |= {"cells", *(f"cells/{name}" for name in _lock(out / "cells"))}
    for name, path in present.items():
        if re.fullmatch(f"cells/{_FINE_TUNE}", name):
            is_ours = path.is_dir()
        elif re.fullmatch(f"cells/{_FINE_TUNE}/.+", name):
            is_ours = path.is_dir() or _could_be_saved(path)
        else:
            is_ours = bool(_CELL_FILE.fullmatch(name)) and path.is_file()
        if is_ours:
            ours.add(name)
    return _foreign(present, ours)


def require_own_benchmark(out: Path, *, only_results: bool = False) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} already exists, and is a file. Choose another output folder.")
    with reporting_os_errors():
        foreign = foreign_in_benchmark(out) if out.exists() else []
    if only_results:
        foreign = [name for name in foreign if name in (RESULTS_NAME, "results.html")]
    if foreign:
        raise InputError(
            f"{out} holds files that `bench` did not write, or that were edited since: "
            f"{first_few(foreign)}. Move them away, or choose another folder."
        )


def _foreign(present: dict[str, Path], ours: set[str]) -> list[str]:
    """The names that are not ours. The shallowest come first, because a message shows few."""
    ours = ours | {name for name in present if re.fullmatch(DRAFT, name)}
    foreign = [name for name, path in present.items() if name not in ours or path.is_symlink()]
    return sorted(foreign, key=lambda name: (name.count("/"), present[name].is_dir()))


def _of_saved_model(report: Report, folder: Path) -> set[str]:
    if report.saved_as == "nothing" or not is_plain_folder(folder):
        return set()
    changed, _, added = inventory.compare_saved(report, folder)
    files = inventory.model_files(folder, saved=True).keys() - {*changed, *added}
    parents = {parent.as_posix() for name in files for parent in Path("model", name).parents}
    return {"model", *parents, *(f"model/{name}" for name in files)}


def _could_be_saved(path: Path) -> bool:
    is_setting = path.name.endswith((".jinja", "_config.json")) or is_companion(path.name)
    is_temporary = bool(re.fullmatch(_TEMPORARY, path.name))
    return inventory.could_be_saved(path.name) or is_setting or is_temporary


def _lock(folder: Path) -> set[str]:
    """The lock file, if it is empty. Taking the lock would erase any contents."""
    path = folder / LOCK_FILE
    return {LOCK_FILE} if is_plain_file(path) and not path.stat().st_size else set()


def _has_fields(path: Path, *keys: str) -> bool:
    try:
        contents = json.loads(path.read_bytes()) if is_plain_file(path) else None
    except (ValueError, RecursionError):
        return False
    return isinstance(contents, dict) and all(key in contents for key in keys)
