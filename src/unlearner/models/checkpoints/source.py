"""Find a model's files, and say what is wrong with them before any weight is loaded."""

import filecmp
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors

from unlearner.core.companions import TERMS
from unlearner.core.digests import digest, file_digest
from unlearner.core.errors import InputError, RunError, reporting_damage

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_NEEDED_TO_RUN = ["config.json", "adapter_config.json", "generation_config.json", "*.jinja"]
_WEIGHTS = "model*.safetensors"
ADAPTER_WEIGHTS = "adapter_model.safetensors"


@dataclass(frozen=True)
class Source:
    """Where a model's files are."""

    name: str
    """A hub id, or an absolute path."""
    folder: Path
    revision: str | None = None
    """The hub's commit; None for a folder."""
    base: "Source | None" = None
    """If `folder` contains a PEFT adapter, its base model."""

    @property
    def root(self) -> "Source":
        """The full model under any adapter."""
        return self.base or self

    @property
    def pinned(self) -> str:
        """A name that finds the same files after a branch has moved."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def tokenizer_folder(self) -> Path:
        return self.folder if (self.folder / "tokenizer_config.json").exists() else self.root.folder

    def digest(self) -> str:
        return self.revision or digest([self._own_digests()])

    def file_digests(self) -> dict[str, str]:
        """The SHA-256 of each file that decides what the model says."""
        below = self.base.file_digests() if self.base else {}
        return self._own_digests() | {f"base/{name}": sha256 for name, sha256 in below.items()}

    def _own_digests(self) -> dict[str, str]:
        paths = {p for kind in [*_SMALL_FILES, "*.safetensors"] for p in self.folder.glob(kind)}
        return {path.name: file_digest(path) for path in sorted(filter(Path.is_file, paths))}

    def fetch_weights(self) -> None:
        if self.base:
            self.base.fetch_weights()
        self.fetch_own_weights()

    def fetch_own_weights(self) -> None:
        pattern = ADAPTER_WEIGHTS if self.base else _WEIGHTS
        if self.revision:
            _download(self.name, [pattern], self.revision)
        if not any(self.folder.glob(pattern)):
            raise InputError(
                f"{self.name} has no weights in safetensors format. Pickled weights (.bin, .pt) "
                "can run code when opened, so they are not read: convert them first."
            )


def locate(
    model: str | Path, revision: str | None = None, base_model: str | Path | None = None
) -> Source:
    """Find a model. Only its settings and tokenizer are downloaded, so a refusal is cheap.

    Args:
        model: A Hugging Face id or a folder.
        revision: A branch, tag or commit on Hugging Face.
        base_model: An adapter's base model, in place of the one that it names.
    """
    source = _locate_files(model, revision)
    adapter_file = source.folder / "adapter_config.json"
    if not adapter_file.exists():
        return _require_config(source)
    adapter = read_json(adapter_file)
    # Like Transformers, this ignores full weights beside an adapter on the Hub.
    has_own_base = base_model is None and not source.revision and any(source.folder.glob(_WEIGHTS))
    try:
        base = _locate_base(source, adapter, base_model)
    except InputError:
        if not has_own_base:
            raise
        base = source
    if has_own_base and base != source:
        _require_same_weights(source, base)
    return replace(source, base=_require_config(base))


def read_json(path: Path) -> dict[str, Any]:
    with reporting_damage(str(path), "JSON"):
        content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold a JSON object.")
    return content


def _locate_base(source: Source, adapter: dict[str, Any], given: str | Path | None) -> Source:
    if given is not None:
        base = _locate_files(given, None)
    elif named := adapter.get("base_model_name_or_path"):
        try:
            base = _locate_files(named, adapter.get("revision"))
        except InputError as error:
            raise InputError(
                f"The adapter {source.name} needs its base model. {error} --base names another."
            ) from error
    else:
        raise InputError(f"The adapter {source.name} does not name its base model. Give --base.")
    if base != source and (base.folder / "adapter_config.json").exists():
        raise InputError(
            f"The base model of {source.name}, {base.name}, holds an adapter too. "
            "Merge that one first, or move it out."
        )
    return base


def _require_same_weights(source: Source, base: Source) -> None:
    """Transformers puts the adapter on the weights beside it, and PEFT on those that it names."""
    base.fetch_weights()
    names = [path.name for path in source.folder.glob(_WEIGHTS)]
    if filecmp.cmpfiles(source.folder, base.folder, names, shallow=False)[0] != names:
        raise InputError(
            f"{source.name} holds both an adapter for {base.name} and other full weights, so it is "
            "unclear which model you run. Move one of the two to a folder of its own."
        )


def _locate_files(model: str | Path, revision: str | None) -> Source:
    name = str(model).strip()
    if not name:
        raise InputError("The model is empty. Give a Hugging Face id or a folder.")
    path = Path(name).expanduser()
    if path.is_dir():
        return Source(str(path.resolve()), path.resolve())
    if path.exists():
        if path.suffix.lower() == ".gguf":
            raise InputError(f"{name} can only be audited. Give the folder that it was made from.")
        raise InputError(f"{name} is a file. Give the folder that holds the model.")
    if "://" in name:
        raise InputError("A server's weights cannot be read. Give a folder or a Hugging Face id.")
    repository, _, pinned = name.partition("@")
    if isinstance(model, Path) or name.startswith((".", "/", "~")) or repository.count("/") > 1:
        raise InputError(f"The model folder {name} does not exist.")
    try:
        folder = _download(repository, _SMALL_FILES + TERMS, pinned or revision)
    except InputError as error:
        if not isinstance(error.__cause__, hub_errors.LocalEntryNotFoundError):
            raise
        # Offline, it is enough if the cache has the files that are needed to run the model.
        folder = _download(repository, _NEEDED_TO_RUN, pinned or revision)
    return Source(repository, folder, revision=folder.name)


def _require_config(source: Source) -> Source:
    if (source.folder / "config.json").exists():
        return source
    adapters = sorted(path.parent for path in source.folder.glob("*/adapter_config.json"))
    inner = next(filter(Path.is_dir, [source.folder / "model", *adapters]), None)
    hint = f" Did you mean {inner}?" if inner else ""
    raise InputError(f"{source.name} is not a Hugging Face model: it has no config.json.{hint}")


def _download(name: str, patterns: list[str], revision: str | None) -> Path:
    try:
        folder = hub.snapshot_download(
            name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
        )
    except hub_errors.GatedRepoError as error:
        raise InputError(
            f"{name} is a gated model. Accept its terms at https://huggingface.co/{name}, "
            "then sign in with `hf auth login`."
        ) from error
    except hub_errors.RevisionNotFoundError as error:
        raise InputError(f"{name} has no branch, tag or commit {revision or 'main'!r}.") from error
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise InputError(
            f"There is no model {name!r}, as a folder or on Hugging Face. Check the spelling; "
            "for a private model, sign in with `hf auth login`."
        ) from error
    except (hub_errors.HfHubHTTPError, hub_errors.LocalEntryNotFoundError) as error:
        raise InputError(
            f"The model {name!r} is not a folder, and Hugging Face did not provide it. Check the "
            "spelling and the connection; for a private or gated model, run `hf auth login`."
        ) from error
    except Exception as error:
        # The Hub's HTTP library, and so the type of its errors, differs between versions.
        raise RunError(
            f"The download of {name} broke off ({type(error).__name__}). Repeat the command."
        ) from error
    return Path(str(folder))
