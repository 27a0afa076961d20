"""Turn disk, memory and process failures into a `RunError` with a clear message."""

from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError

from unlearner.core.errors import LostProcess, RunError, UnlearnerError
from unlearner.models.devices import is_out_of_memory
from unlearner.models.distributed import is_lost_contact


@contextmanager
def failures_explained(so: str = "no model was written") -> Iterator[None]:
    """`so` states the consequence, and completes a sentence such as "Memory ran out, so ..."."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise RunError(f"Writing failed, so {so}: {error}") from error
    except UnlearnerError:
        raise
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise RunError(f"Memory ran out, so {so}. Try a lower --memory.") from error
        if not isinstance(error, RuntimeError) or not is_lost_contact(error):
            raise
        raise LostProcess(
            f"Another process of this run has died, so {so}. Repeat the command with --resume."
        ) from error
