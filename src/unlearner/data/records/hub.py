"""Fetch the data files of a Hugging Face dataset. Its scripts are never downloaded."""

import re
from pathlib import Path, PurePosixPath

from unlearner.core.errors import InputError
from unlearner.data.records import limits
from unlearner.data.records.files import READABLE, TABLES, suffix_of
from unlearner.data.records.folder import DESCRIPTION, is_hidden
from unlearner.data.records.wording import cause, listed, quoted

_DATASET = re.compile(
    r"(?P<explicit>hf://datasets/|https://huggingface\.co/datasets/)?"
    r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(?:@(?P<revision>[^:]+))?(?::(?P<part>.+))?",
    re.ASCII,
)
_SHARD = re.compile(r"[-_.]\d+-of-\d+.*$|/\d+$")


def dataset_id(source: str) -> re.Match[str] | None:
    """None for what is more likely a mistyped path, which is then never sent anywhere."""
    match = _DATASET.fullmatch(source)
    if not match or match["explicit"]:
        return match
    path_like = suffix_of(match["repository"]) in READABLE or Path(match["owner"]).is_dir()
    return None if path_like else match


def download_dataset(dataset: re.Match[str]) -> list[tuple[Path, str]]:
    """Each data file's local copy, with the name to call it by."""
    from huggingface_hub import dataset_info, hf_hub_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    source, repository, revision = dataset.group(0, "repository", "revision")
    absent = "" if dataset["explicit"] else "no such file or folder, and "
    failure = f"{absent}Hugging Face could not supply it as a dataset"
    try:
        info = dataset_info(repository, revision=revision, files_metadata=True, timeout=20)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        names = _choose(sorted(sizes), repository, dataset["part"])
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
    # The client lets its HTTP library's errors through, and they share no base with its own.
    except Exception as error:
        raise InputError(f"{source}: {failure} ({cause(error)}).") from error
    return files


def _choose(names: list[str], repository: str, wanted: str | None) -> list[str]:
    """The files of one split or subset. A dataset often holds both forget and keep rows."""
    data = [
        name
        for name in names
        if suffix_of(name) in READABLE
        and not DESCRIPTION.fullmatch(PurePosixPath(name).stem)
        and not any(map(is_hidden, name.split("/")))
    ]
    if not data:
        raise InputError(f"{repository}: the dataset has no data files, and scripts are never run.")
    if wanted in data:
        return [wanted]
    if wanted == "*":
        return data

    parts: dict[str, list[str]] = {}
    for name in [name for name in data if suffix_of(name) in TABLES] or data:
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
