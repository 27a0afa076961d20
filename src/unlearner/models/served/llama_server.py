"""Run llama.cpp's server on a GGUF file, for this process alone."""

import http.client
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from unlearner.core.errors import InputError, RunError, reporting_os_errors

SLOTS = 8
"""Requests that run at once. More gain little, and each needs a key-value cache of its own."""
CONTEXT = 4096
"""The tokens for each request: enough for a long question and a complete reply."""
_HOST, _PROGRAM = "127.0.0.1", "llama-server"
_MOST_SECONDS = 900
"""How long the server may take to start. A large model takes minutes to read."""
_PART = re.compile(r"(.*)-\d{5}(-of-(\d{5})\.gguf)", re.IGNORECASE)
# The watchdog kills the server when its input closes, which happens even if we are killed.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 9)"


def parts(file: Path) -> list[Path]:
    """All the files of a model that is split, in order."""
    if not (split := _PART.fullmatch(file.name)):
        return [file]
    numbers = range(1, int(split[3]) + 1)
    return [file.with_name(f"{split[1]}-{number:05}{split[2]}") for number in numbers]


def require_servable(file: Path) -> None:
    for part in parts(file):
        with reporting_os_errors(str(part)), part.open("rb") as opened:
            is_gguf = opened.read(4) == b"GGUF"
        if not is_gguf:
            raise InputError(f"{part} is not a GGUF file.")
    if not shutil.which(_PROGRAM):
        raise InputError(
            f"A GGUF file needs {_PROGRAM} on the path: conda install -c conda-forge llama.cpp"
        )


@contextmanager
def serving(file: Path) -> Iterator[tuple[str, str]]:
    """Run the server, and yield its URL and a key that keeps the machine's other users out."""
    with socket.create_server((_HOST, 0)) as free:
        port = free.getsockname()[1]
    key = secrets.token_hex(16)
    # Its own variables could have it listen elsewhere, or log the probes to a file.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LLAMA_")}
    command = [_PROGRAM, "--model", str(parts(file)[0]), "--host", _HOST, "--port", str(port)]
    command += ["--parallel", str(SLOTS), "--ctx-size", str(SLOTS * CONTEXT)]
    command += ["--jinja", "--offline"]
    if threads := os.environ.get("OMP_NUM_THREADS"):
        command += ["--threads", threads]
    with ExitStack() as stack:
        log = stack.enter_context(TemporaryFile())
        server = subprocess.Popen(
            command,
            env=environment | {"LLAMA_API_KEY": key},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        stack.callback(_stop, server)
        watching = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(server.pid)]
        watchdog = subprocess.Popen(
            watching, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        stack.callback(_stop, watchdog)
        deadline = time.monotonic() + _MOST_SECONDS
        while not _is_ready(port):
            if server.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                lines = log.read().decode(errors="replace").splitlines()
                cause = next((line for line in lines if "error" in line.lower()), "")
                raise RunError(f"{_PROGRAM} could not serve {file}. {cause}".strip())
            time.sleep(0.1)
        yield f"http://{_HOST}:{port}/v1", key


def _is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection(_HOST, port, timeout=5)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", "/health")
        return connection.getresponse().status == http.HTTPStatus.OK
    return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
