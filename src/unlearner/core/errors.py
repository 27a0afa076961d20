"""The errors that the package raises, and the helpers that raise them for common causes."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from unlearner.core.wording import cause


class UnlearnerError(Exception):
    """An error whose message is complete enough to show without a traceback."""


class InputError(UnlearnerError, ValueError):
    """The request cannot be carried out as given. The command exits with 2."""


class RunError(UnlearnerError, RuntimeError):
    """Work started and failed, and no model was written. The command exits with 1."""


class LostProcess(RunError):
    """Another process of the same run died. The run can be resumed from its last save."""


@contextmanager
def reporting_os_errors(
    action: str = "", kind: type[UnlearnerError] = InputError
) -> Iterator[None]:
    """Turn an `OSError` into one of our errors, with the system's own reason.

    Args:
        action: What failed, such as "Cannot create out". By default, reading the error's file.
        kind: The class of the error to raise.
    """
    try:
        yield
    except OSError as error:
        raise kind(f"{action or f'Cannot read {error.filename}'}: {error.strerror}.") from error


@contextmanager
def reporting_damage(origin: str, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into an `InputError`."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    # Parsers raise many types on a damaged file, and a Rust panic is not an Exception.
    except BaseException as error:
        raise InputError(f"{origin}: cannot be read as {kind} ({cause(error)}).") from error


def require_extra(module: str, extra: str, feature: str) -> None:
    """Raise `InputError` unless the packages of an optional feature are installed."""
    if not find_spec(module):
        raise InputError(
            f"{feature} needs an extra: pip install '.[{extra}]', in unlearner's folder."
        )
