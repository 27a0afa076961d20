"""Describe every method, without importing torch if the description is in the cache."""

import json
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from unlearner.core.cache import Cache, cache_folder
from unlearner.core.digests import code_digest
from unlearner.core.errors import InputError


def described_methods() -> list[dict[str, Any]]:
    """Each method's description, as `unlearner methods --json` prints it."""
    # Another package's methods can change without any change to our files, so they are not cached.
    if not entry_points(group="unlearner.methods"):
        # The cache only saves time, so a folder that cannot be written is no error.
        with suppress(InputError, OSError):
            cache = Cache(cache_folder(True), code_digest())
            return cache.get("methods", list[dict[str, Any]], _describe_all)
    return _describe_all()


def _describe_all() -> list[dict[str, Any]]:
    from unlearner.methods.catalogue import catalogue, describe

    described = [describe(kind) | {"name": name} for name, kind in catalogue().items()]
    # The values get the types that they have after being read from the cache.
    return json.loads(json.dumps(described, default=str))
