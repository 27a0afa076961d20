"""Writes a report into a folder and reads it back."""

import json
from pathlib import Path

from pydantic import ValidationError

from unlearner.core.errors import InputError
from unlearner.report.page import render_page
from unlearner.report.pairs import write_pair
from unlearner.report.schema import FORMAT, Report

JSON_NAME = "report.json"
HTML_NAME = "report.html"


def write_report(report: Report, folder: Path) -> None:
    """Write report.json and report.html into a folder that already exists."""
    write_pair(folder / JSON_NAME, report, render_page(report))


def read_report(folder: str | Path) -> Report:
    """Read the report.json in a run's output folder."""
    path = Path(folder) / JSON_NAME
    contents = _read_json(path)
    # The format comes first: a newer report may not fit this schema at all.
    written_format = contents.get("format") if isinstance(contents, dict) else None
    if not isinstance(written_format, int):
        raise InputError(f"{path} is not an unlearner report: it has no format number.")
    if written_format > FORMAT:
        raise InputError(
            f"{path} has format {written_format}, and this version of unlearner reads up to "
            f"format {FORMAT}. Upgrade unlearner to read it."
        )
    try:
        return Report.model_validate(contents)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(str(part) for part in problem["loc"])
        raise InputError(f"{path} is broken at '{field}': {problem['msg']}.") from error


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"There is no {path.name} in {path.parent}. Give the folder that --out named."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
