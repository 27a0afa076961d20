"""Find a benchmark's files in the user's folder, or download them from their publishers."""

import urllib.request
from dataclasses import dataclass, field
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

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class OnHub:
    """A file of a dataset on the Hugging Face Hub."""

    dataset: str
    path: str
    revision: str | None = None

    def fetch(self) -> Path:
        path = hf_hub_download(self.dataset, self.path, repo_type="dataset", revision=self.revision)
        return Path(str(path))

    def fetch_matching(self) -> Path:
        """Download the files that match `path` as a pattern, and return the dataset's folder."""
        downloaded = snapshot_download(
            self.dataset, repo_type="dataset", revision=self.revision, allow_patterns=self.path
        )
        return Path(str(downloaded))


@dataclass(frozen=True)
class OnGitHub:
    """A file in one commit of a GitHub repository."""

    repository: str
    commit: str
    path: str

    def fetch(self) -> Path:
        address = f"{self.repository}/{self.commit}/{self.path}"
        copy = (cache_folder(True) or Path()) / "data" / address
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            reply = urllib.request.urlopen(f"{GITHUB}/{address}", timeout=60)
            with reply, replacing(copy) as draft:
                draft.write_bytes(reply.read())
        return copy


@dataclass
class Sources:
    """Gives each file from `folder`, which is `--data`, or from its publisher if that is None."""

    folder: Path | None
    digests: dict[str, str] = field(default_factory=dict)
    """The digest of every file that was used. Cached cells depend on them."""

    def file(self, local: str, published: OnHub | OnGitHub) -> Path:
        path = self.folder / local if self.folder else self._fetched(local, published.fetch)
        if not path.is_file():
            raise InputError(f"{path}: no such file. docs/benchmarks.md has the layout of --data.")
        return self.record_digest(local, path)

    def matching(self, local: str, published: OnHub) -> list[Path]:
        """The files that match the pattern `local`."""
        if self.folder:
            return sorted(self.folder.glob(local))
        return sorted(self._fetched(local, published.fetch_matching).glob(published.path))

    def has(self, local: str) -> bool:
        """Whether the file exists. A publisher is assumed to have every file."""
        return self.folder is None or (self.folder / local).exists()

    def rows(self, local: str, published: OnHub | OnGitHub, *columns: str) -> Rows:
        return read_rows(self.file(local, published), *columns)

    def record_digest(self, name: str, path: Path) -> Path:
        self.digests[name] = sha256(path)
        return path

    @staticmethod
    def _fetched(local: str, fetch: Any) -> Path:
        try:
            return fetch()
        # The clients raise the errors of their HTTP libraries, which have no common base class.
        except Exception as error:
            raise InputError(
                f"{local} could not be downloaded from its publisher ({cause(error)}). "
                "Check the connection, or give a copy with --data."
            ) from error


def read_rows(path: Path, *columns: str) -> Rows:
    """These columns of every row. Numbers in JSON and CSV files are returned as text."""
    rows = []
    for table in read_all_tables(path):
        for place, cells, _ in table.rows:
            if missing := [name for name in columns if cells.get(column_key(name)) is None]:
                raise InputError(f"{place}: {missing[0]!r} is missing.")
            rows.append({name: cells[column_key(name)] for name in columns})
    return rows
