"""Short stand-ins for long inputs."""

import hashlib
import json
from collections.abc import Iterable


def digest(values: Iterable[object]) -> str:
    state = hashlib.sha256()
    for value in values:
        state.update(json.dumps(value, sort_keys=True).encode())
    return state.hexdigest()
