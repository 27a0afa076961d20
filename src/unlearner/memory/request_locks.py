"""File locks that show which requests are still being processed.

A lock is used, and not a process id, because a lock ends with its process and an id is reused.
"""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unlearner.core.files import PRIVATE_FILE
from unlearner.memory.database import new_id


@contextmanager
def new_request(store: Path) -> Iterator[str]:
    """Yield the id of a new request, which other processes do not touch until the block ends."""
    request = new_id()
    path = store.with_name(f"{store.name}-{request}.lock")
    lock = FileLock(path, mode=PRIVATE_FILE)
    # On a full disk the request goes ahead without a lock. Its stages are safe to run twice.
    with suppress(OSError):
        lock.acquire()
    try:
        yield request
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


def in_progress(store: Path) -> set[str]:
    """The requests that are locked. This also removes the lock files of dead processes."""
    requests = set()
    for path in store.parent.glob(f"{glob.escape(store.name)}-{'[0-9a-f]' * 16}.lock"):
        with suppress(OSError):
            try:
                FileLock(path, timeout=0, mode=PRIVATE_FILE).acquire().lock.release()
            except Timeout:
                requests.add(path.stem.rpartition("-")[2])
            else:
                path.unlink()
    return requests
