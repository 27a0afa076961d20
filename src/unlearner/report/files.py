"""Write and read a report, so that a later run can tell whether anyone edited its files."""

import hashlib
import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from unlearner.core.errors import InputError
from unlearner.core.files import replacing
from unlearner.report.page import render_page
from unlearner.report.schema import FORMAT, Report

JSON_NAME = "report.json"
HTML_NAME = "report.html"
_MARK = b"<!-- Written by unlearner. SHA-256 of the page above, and of its JSON: "
_POLICY = b'<meta http-equiv="Content-Security-Policy" content="default-src '


def write_report(report: Report, folder: Path) -> None:
    """Write report.json and report.html into a folder that already exists."""
    write_pair(folder / JSON_NAME, report, render_page(report))


def read_report(folder: str | Path) -> Report:
    """Read the report.json of a run.

    Args:
        folder: The run's output folder.

    Raises:
        InputError: If the report is missing or broken, or has a newer format.
    """
    path = Path(folder) / JSON_NAME
    try:
        contents = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"There is no {path.name} in {path.parent}. Give the folder that --out named."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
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


def write_pair(path: Path, contents: BaseModel, page: str) -> None:
    """`path` is the JSON file's. The page goes beside it, and ends with the digests of both."""
    # Bytes, because newline translation would break the digest of the page's stylesheet.
    data, body = f"{contents.model_dump_json(indent=2)}\n".encode(), f"{page}\n".encode()
    with replacing(path) as data_draft:
        data_draft.write_bytes(data)
        with replacing(path.with_suffix(".html")) as page_draft:
            page_draft.write_bytes(body + _MARK + f"{_sha256(body)} {_sha256(data)} -->\n".encode())
            # A crash must not leave the new page beside the old JSON, which would look edited.
            path.unlink(missing_ok=True)


def untouched(path: Path, kind: type[BaseModel]) -> set[str]:
    """The names of the files, of this pair, that nobody has edited."""
    page_path = path.with_suffix(".html")
    data, page = (p.read_bytes() if p.is_file() else b"" for p in (path, page_path))
    body, is_marked, digests = page.partition(_MARK)
    if is_marked:
        is_data_ours = _sha256(data).encode() in digests
        is_page_ours = digests.startswith(_sha256(body).encode()) and digests.endswith(b" -->\n")
        is_page_ours = is_page_ours and len(digests.split()) == 3
    else:
        # The pages of version 0.1.0 carry no digests, so only their form can be checked.
        is_data_ours = _has_form(data, kind)
        is_page_ours = is_data_ours and _POLICY in page and page.rstrip().endswith(b"</html>")
    is_ours = {path.name: is_data_ours, page_path.name: is_page_ours}
    return {name for name in is_ours if is_ours[name]}


def _has_form(data: bytes, kind: type[BaseModel]) -> bool:
    try:
        return "format" in kind.model_validate_json(data, extra="forbid").model_fields_set
    except ValidationError:
        return False


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
