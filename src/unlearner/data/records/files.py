"""List the files of a source, and open each with the reader for its format.

A source is a file, a folder or a Hugging Face dataset. Every command reads its files through here.
"""

import os
import re
from pathlib import Path, PurePath, PurePosixPath

from unlearner.core.errors import InputError
from unlearner.core.progress import Tick, silent
from unlearner.core.wording import cause, listed, quoted
from unlearner.data.records import limits
from unlearner.data.records.formats.decoding import BinaryFile, TextFile, codec_name
from unlearner.data.records.formats.delimited import read_delimited, read_plain_text, read_text
from unlearner.data.records.formats.json_rows import JSON_START, read_json
from unlearner.data.records.record import Columns
from unlearner.data.records.table import Table, adding_encoding_note

_EXCEL = {".xlsx", ".xlsm", ".xls"}
_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
_MARKDOWN = {".md", ".markdown"}
_TABLES = {".csv", ".tsv", ".tab", ".psv", *_JSON, *_EXCEL, *_PARQUET}
READABLE = {*_TABLES, *_MARKDOWN, ".txt", ".text", ".pdf"}

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_METADATA_FILE = re.compile(r"readme|licen[cs]e|dataset_infos?|dataset_dict", re.IGNORECASE)
_DATASET = re.compile(
    r"(?P<explicit>hf://datasets/|https://huggingface\.co/datasets/)?"
    r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(?:@(?P<revision>[^:]+))?(?::(?P<part>.+))?",
    re.ASCII,
)
_SHARD = re.compile(r"[-_.]\d+-of-\d+.*$|/\d+$")


def suffix_of(name: str | PurePath) -> str:
    """The file extension in lower case, ignoring a final .gz."""
    return PurePath(str(name).lower().removesuffix(".gz")).suffix


def open_tables(
    path: Path,
    origin: str,
    sheet: str | None,
    columns: Columns,
    encoding: str | None,
    tick: Tick = silent,
) -> list[Table]:
    """The tables of a file. CSV, JSON Lines and Parquet are read only as their rows are used.

    Args:
        path: The file.
        origin: What messages call it. Its ending tells the format.
        sheet: A workbook's sheet, "*" for all with records, or None for the only such sheet.
        columns: The column options, which help to find the header.
        encoding: A text file's encoding. It is detected if None.
        tick: Told how much of the file has been read.
    """
    suffix, encoding = suffix_of(origin), encoding and codec_name(encoding)
    if suffix and suffix not in READABLE:
        raise InputError(
            f"{origin}: {suffix} files cannot be read. Save it as CSV, TSV, Excel (.xlsx), JSON, "
            "JSON Lines, Parquet, plain text (.txt), Markdown or PDF."
        )
    file = BinaryFile(path, origin, limits.MAX_BYTES * columns.size_factor)
    if not (start := next(file.chunks(), b"")):
        return []

    # A file's first bytes count for more than its name. These libraries are slow to import.
    if start.startswith(_WORKBOOK_STARTS):
        from unlearner.data.records.formats.excel import read_excel

        return read_excel(b"".join(file.chunks()), origin, columns, sheet)
    if suffix in _PARQUET or start.startswith(b"PAR1\x15"):
        from unlearner.data.records.formats.parquet import read_parquet

        return [read_parquet(file, columns, tick)]
    if suffix == ".pdf" or start.startswith(b"%PDF-"):
        from unlearner.data.records.formats.pdf import read_pdf

        return [read_pdf(b"".join(file.chunks()), origin)]

    text = TextFile(file, encoding, tick)
    with adding_encoding_note(text.notes):
        table = _open_text(text, suffix, columns)
    table.encoding, table.encoding_notes = text.encoding, text.notes
    return [table]


def _open_text(text: TextFile, suffix: str, columns: Columns) -> Table:
    if text.head.startswith("version https://git-lfs.github.com/spec/"):
        raise InputError(f"{text.origin}: a Git LFS pointer, not the data. Run `git lfs pull`.")
    if suffix in _MARKDOWN:
        return read_plain_text(text)
    if suffix in _TABLES:
        text.skip_code_fence()
    if suffix in _JSON or JSON_START.match(text.head):
        return read_json(text, columns)
    return read_delimited(text, columns) if suffix in _TABLES else read_text(text, columns)


def locate(source: str) -> tuple[list[tuple[Path, str, str | None]], list[str]]:
    """Each file's path, display name and sheet, and notes on the files that were skipped."""
    if not source.strip():
        raise InputError("The name of the file to read is empty.")
    # Unlike pathlib's, these functions do not raise on an unknown ~user or an overlong name.
    path = os.path.expanduser(source)  # noqa: PTH111
    exists = os.path.exists
    if exists(path) and Path(path).is_dir():
        paths, notes = _folder_files(Path(path))
        return [(path, str(path), "*") for path in paths], notes
    if exists(path):
        return [(Path(path), source, None)], []
    workbook, _, sheet = path.rpartition(":")
    if suffix_of(workbook) in _EXCEL and exists(workbook):
        return [(Path(workbook), source.rpartition(":")[0], sheet)], []
    dataset = _DATASET.fullmatch(source)
    if dataset and (dataset["explicit"] or not _is_mistyped_path(dataset)):
        return [(path, name, "*") for path, name in _download_dataset(dataset)], []
    raise InputError(f"{source}: no such file or folder.")


def _is_hidden(name: str) -> bool:
    """True of dot files, and of the extra files that Office and macOS create."""
    return name.startswith((".", "~$", "__MACOSX"))


def _folder_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The files to read, in a fixed order, and notes on the others."""
    paths = _walk(folder)
    files = [path for path in paths if suffix_of(path) in READABLE and not path.is_fifo()]
    if any(suffix_of(path) in _TABLES for path in files):
        files = [path for path in files if not _METADATA_FILE.fullmatch(path.stem)]
    kept = set(files)
    skipped = [str(path.relative_to(folder)) for path in paths if path not in kept]
    if not files:
        others = f", only {listed(skipped)}" if skipped else ""
        raise InputError(f"{folder}: the folder has no files of a readable format{others}.")
    return files, [f"Skipped files that are not records: {listed(skipped)}."] if skipped else []


def _walk(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be opened: {error.strerror}.")

    paths: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        paths.extend(Path(parent, name) for name in sorted(names) if not _is_hidden(name))
        limits.enforce(len(paths), limits.MAX_FILES, "files", str(folder))
    return paths


def _is_mistyped_path(dataset: re.Match[str]) -> bool:
    """Whether the name is more likely a path than a dataset. It is then never sent to the Hub."""
    return suffix_of(dataset["repository"]) in READABLE or Path(dataset["owner"]).is_dir()


def _download_dataset(dataset: re.Match[str]) -> list[tuple[Path, str]]:
    """Download the data files, and return each one's path and display name. Scripts are skipped."""
    from huggingface_hub import dataset_info, hf_hub_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    source, repository, revision = dataset.group(0, "repository", "revision")
    absent = "" if dataset["explicit"] else "no such file or folder, and "
    failure = f"{absent}Hugging Face could not supply it as a dataset"
    try:
        info = dataset_info(repository, revision=revision, files_metadata=True, timeout=20)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        names = _files_of_part(sorted(sizes), repository, dataset["part"])
        limits.enforce(sum(sizes[name] for name in names), limits.MAX_BYTES, "bytes", source)
        files = []
        for name in names:
            failure = f"could not download {name}"
            copy = hf_hub_download(repository, name, repo_type="dataset", revision=info.sha)
            files.append((Path(copy), f"{repository}:{name}"))
    except InputError:
        raise
    except GatedRepoError:
        raise InputError(f"{source}: accept its terms and run `hf auth login` first.") from None
    except RepositoryNotFoundError:
        raise InputError(
            f"{source}: {absent}Hugging Face has no dataset of that name. "
            "A private one needs `hf auth login`."
        ) from None
    # The client also raises its HTTP library's errors, which have no common base class.
    except Exception as error:
        raise InputError(f"{source}: {failure} ({cause(error)}).") from error
    return files


def _files_of_part(names: list[str], repository: str, wanted: str | None) -> list[str]:
    """The files of one split or subset. A dataset often has both forget and retain splits."""
    data = [
        name
        for name in names
        if suffix_of(name) in READABLE
        and not _METADATA_FILE.fullmatch(PurePosixPath(name).stem)
        and not any(map(_is_hidden, name.split("/")))
    ]
    if not data:
        raise InputError(f"{repository}: the dataset has no data files, and scripts are never run.")
    if wanted in data:
        return [wanted]
    if wanted == "*":
        return data

    parts: dict[str, list[str]] = {}
    for name in [name for name in data if suffix_of(name) in _TABLES] or data:
        stem = str(PurePosixPath(name.removesuffix(".gz")).with_suffix(""))
        parts.setdefault(_SHARD.sub("", stem), []).append(name)
    matching = [part for part in parts if not wanted or f"/{wanted}/" in f"/{part}/"]
    if wanted in parts:
        matching = [wanted]
    if not matching:
        raise InputError(f"{repository}: no part {quoted(str(wanted))} among {listed(parts, 40)}.")
    if len(matching) > 1:
        raise InputError(
            f"{repository}: the dataset has the parts {listed(matching, 40)}. "
            f'Choose one as "{repository}:{matching[0]}", or all as "{repository}:*".'
        )
    # The same rows are often published in two formats.
    files = parts[matching[0]]
    return [name for name in files if suffix_of(name) == suffix_of(files[0])]
