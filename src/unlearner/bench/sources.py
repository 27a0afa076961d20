"""Find a benchmark's files in the user's folder, or download them from their publishers."""

import tomllib
import urllib.request
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download

from unlearner.core.cache import cache_folder
from unlearner.core.errors import InputError
from unlearner.core.files import replacing
from unlearner.core.wording import cause
from unlearner.data.records.reader import read_all_tables
from unlearner.data.records.table import column_key
from unlearner.output.inventory import sha256

GITHUB = "https://raw.githubusercontent.com"
TEXT = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
PUBLISHERS = tomllib.loads((files(__package__) / "sources.toml").read_text(encoding="utf-8"))

Rows = list[dict[str, Any]]


@dataclass
class Sources:
    """Gives each file from `folder`, which is `--data`, or from its publisher if that is None."""

    folder: Path | None
    digests: dict[str, str] = field(default_factory=dict)
    """The digest of every file that was used. Cached cells depend on them."""

    def file(self, local: str) -> Path:
        path = self.folder / local if self.folder else _download(local)[0]
        if not path.is_file():
            raise InputError(f"{path}: no such file. docs/benchmarks.md has the layout of --data.")
        self.digests[local] = sha256(path)
        return path

    def matching(self, pattern: str) -> list[Path]:
        return sorted(self.folder.glob(pattern) if self.folder else _download(pattern))

    def has(self, local: str) -> bool:
        """Whether the file exists. A publisher is assumed to have every file."""
        return self.folder is None or (self.folder / local).exists()

    def rows(self, local: str, *columns: str) -> Rows:
        """These columns of every row. Numbers in JSON and CSV files are returned as text."""
        rows = []
        for table in read_all_tables(self.file(local)):
            for place, cells, _ in table.rows:
                if missing := [name for name in columns if cells.get(column_key(name)) is None]:
                    raise InputError(f"{place}: {missing[0]!r} is missing.")
                rows.append({name: cells[column_key(name)] for name in columns})
        return rows


def _download(local: str) -> list[Path]:
    """Download the file with this local path, or the files that match it as a pattern."""
    [start] = filter(local.startswith, PUBLISHERS)
    publisher = PUBLISHERS[start]
    path = publisher["path"] + local.removeprefix(start)
    try:
        if "github" in publisher:
            return [_from_github(f"{publisher['github']}/{publisher['revision']}/{path}")]
        options: dict[str, Any] = {"repo_type": "dataset", "revision": publisher.get("revision")}
        if "*" not in path:
            return [Path(hf_hub_download(publisher["dataset"], path, **options))]
        folder = snapshot_download(publisher["dataset"], allow_patterns=path, **options)
        return list(Path(folder).glob(path))
    # The clients raise the errors of their HTTP libraries, which have no common base class.
    except Exception as error:
        raise InputError(
            f"{local} could not be downloaded from its publisher ({cause(error)}). "
            "Check the connection, or give a copy with --data."
        ) from error


def _from_github(address: str) -> Path:
    copy = (cache_folder(True) or Path()) / "data" / address
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        reply = urllib.request.urlopen(f"{GITHUB}/{address}", timeout=60)
        with reply, replacing(copy) as draft:
            draft.write_bytes(reply.read())
    return copy
