"""Write a training file again without some of its rows, whole or not at all."""

from collections.abc import Container, Sequence
from pathlib import Path

from unlearner.core.errors import InputError, RunError
from unlearner.core.files import replacing, require_new_file
from unlearner.core.progress import Progress
from unlearner.data.people.files import TrainingFile


def destinations(files: Sequence[TrainingFile], cleaned: str | Path, overwrite: bool) -> list[Path]:
    """For several files, `cleaned` is a folder in which each keeps its name."""
    path = Path(cleaned).expanduser()
    is_folder = len(files) > 1 or path.is_dir()
    paths = [path / file.path.name for file in files] if is_folder else [path]
    if len(set(paths)) < len(paths):
        raise InputError("Two of the files have one name. Clean them one at a time.")
    for own in paths:
        if own.exists() and any(own.samefile(file.path) for file in files):
            raise InputError(f"{own} is the training file itself, which is never changed.")
        require_new_file(own, overwrite=overwrite)
    return paths


def write_cleaned(
    file: TrainingFile, numbers: Container[int], path: Path, progress: Progress
) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            file.write_without(numbers, draft, progress.stage("Writing the cleaned file"))
        path.chmod(file.path.stat().st_mode & 0o666 | 0o600)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error
