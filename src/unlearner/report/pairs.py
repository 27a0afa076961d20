"""A JSON file and its page, written so that a later run can tell whether anyone edited them."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from unlearner.core.files import replacing

_MARK = b"<!-- Written by unlearner. SHA-256 of the page above, and of its JSON: "
_POLICY = b'<meta http-equiv="Content-Security-Policy" content="default-src '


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
