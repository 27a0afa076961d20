"""Time a whole process, and find its peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float


def python(arguments: Sequence[object]) -> Cost:
    """A process inherits its parent's peak, so call this before the parent holds much."""
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        raise SystemExit(f"{process.args} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.monotonic() - start, usage.ru_maxrss * unit / 1e9)


def forget(arguments: Sequence[object], settings: dict[str, object] | None = None) -> Cost:
    assignments = [f"--set={key}={value}" for key, value in (settings or {}).items()]
    return python(["-m", "unlearner", "forget", *arguments, *assignments])
