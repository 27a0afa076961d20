"""Report a parser's failure as bad input."""

from collections.abc import Iterator
from contextlib import contextmanager

from unlearner.core.errors import InputError
from unlearner.data.records.wording import cause


@contextmanager
def reporting_damage(origin: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    # Binary parsers fail in many ways on a damaged file, and a Rust panic is no Exception.
    except BaseException as error:
        raise InputError(f"{origin}: cannot be read as {kind} ({cause(error)}).") from error
