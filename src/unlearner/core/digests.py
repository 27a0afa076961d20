"""Short stand-ins for long inputs."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from pathlib import Path


def digest(values: Iterable[object]) -> str:
    state = hashlib.sha256()
    for value in values:
        state.update(json.dumps(value, sort_keys=True).encode())
    return state.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(identity: str, like: str = "") -> str:
    """Slow to compute and salted, since a short name could be guessed from its plain digest."""
    salt = like.partition(":")[0] or secrets.token_hex(16)
    key = hashlib.scrypt(identity.encode(), salt=salt.encode(), n=2**14, r=8, p=1)
    return f"{salt}:{key.hex()}"
