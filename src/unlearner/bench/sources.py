"""Find a benchmark's files: in the user's folder, or at their publishers."""

import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import huggingface_hub

from unlearner.core.cache import cache_folder
from unlearner.core.errors import InputError
from unlearner.core.files import replacing
from unlearner.data.records.reader import read_all_tables
from unlearner.data.records.table import column_key
from unlearner.output.inventory import sha256

GITHUB = "https://raw.githubusercontent.com"

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class OnHub:
    dataset: str
    path: str
    revision: str | None = None

    def fetch(self) -> Path:
        downloaded = huggingface_hub.hf_hub_download(
            self.dataset, self.path, repo_type="dataset", revision=self.revision
        )
        return Path(str(downloaded))

    def fetch_matching(self) -> Path:
        """`path` is a pattern. Returns the dataset's folder."""
        downloaded = huggingface_hub.snapshot_download(
            self.dataset, repo_type="dataset", revision=self.revision, allow_patterns=self.path
        )
        return Path(str(downloaded))


@dataclass(frozen=True)
class OnGitHub:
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
    folder: Path | None
    digests: dict[str, str] = field(default_factory=dict)
    """Of every file that was asked for."""

    def file(self, local: str, published: OnHub | OnGitHub) -> Path:
        path = self.folder / local if self.folder else self._fetched(local, published.fetch)
        if not path.is_file():
            raise InputError(
                f"{path}: no such file. docs/benchmarks.md shows the layout of --data."
            )
        return self.noted(local, path)

    def matching(self, local: str, published: OnHub) -> list[Path]:
        """`local` is a pattern."""
        if self.folder:
            return sorted(self.folder.glob(local))
        return sorted(self._fetched(local, published.fetch_matching).glob(published.path))

    def has(self, local: str) -> bool:
        """A publisher has everything."""
        return self.folder is None or (self.folder / local).exists()

    def rows(self, local: str, published: OnHub | OnGitHub, *columns: str) -> Rows:
        return read_rows(self.file(local, published), *columns)

    def noted(self, name: str, path: Path) -> Path:
        self.digests[name] = sha256(path)
        return path

    @staticmethod
    def _fetched(local: str, fetch: Any) -> Path:
        try:
            return fetch()
        # The clients let their HTTP libraries' errors through, and those share no base.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"{local} could not be downloaded from its publisher ({cause}). "
                "Check the connection, or give a copy with --data."
            ) from error


def read_rows(path: Path, *columns: str) -> Rows:
    """These columns of every row. Numbers in JSON and CSV arrive as text."""
    rows = []
    for table in read_all_tables(path):
        for place, cells, _ in table.rows:
            if missing := [name for name in columns if cells.get(column_key(name)) is None]:
                raise InputError(f"{place}: {missing[0]!r} is missing.")
            rows.append({name: cells[column_key(name)] for name in columns})
    return rows
