"""Hashes of values and of files."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from pathlib import Path


def digest(values: Iterable[object]) -> str:
    """The SHA-256 of the values as JSON."""
    state = hashlib.sha256()
    for value in values:
        state.update(json.dumps(value, sort_keys=True).encode())
    return state.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_digest() -> str:
    """A digest of the package's source and prompts, for caches that an edit must void."""
    paths = sorted(Path(__file__).parents[1].rglob("*"))
    return digest(file_digest(path) for path in paths if path.suffix in (".py", ".toml", ".txt"))


def salted_hash(identity: str, like: str = "") -> str:
    """A salted scrypt hash, because a short name could be guessed from a plain digest.

    Args:
        identity: What to hash.
        like: An earlier result. Its salt is reused, so that the two can be compared.
    """
    salt = like.partition(":")[0] or secrets.token_hex(16)
    key = hashlib.scrypt(identity.encode(), salt=salt.encode(), n=2**14, r=8, p=1)
    return f"{salt}:{key.hex()}"
