"""Turn texts into vectors, always in the way that the store's other vectors were made."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unlearner.core.defaults import EMBEDDER
from unlearner.core.errors import InputError
from unlearner.memory.database import Database

Embed = Callable[[list[str]], Any]
"""From texts to as many vectors."""
STORED = np.dtype("<f2")
_FUNCTION = "a function of the caller's"


class Embedding:
    """No model is loaded until a text is embedded, so forgetting and verifying need none."""

    def __init__(self, db: Database, given: Embed | str | Path | None) -> None:
        self._db, self._given = db, given

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """At unit length. Call it outside any transaction."""
        answer = self._function(list(texts))
        try:
            vectors = np.array(answer, dtype=np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        is_shaped = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
        if not is_shaped or not np.isfinite(vectors).all():
            raise InputError(
                "The embedding function takes a list of texts, and must return one vector of "
                "finite numbers for each."
            )
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def require_match(self, width: int) -> None:
        stored, stored_width = map(self._db.setting, ("embedder", "width"))
        if stored and (stored, stored_width) != (self._name, width):
            raise InputError(
                f"The store's vectors have {stored_width} numbers from {stored}. They cannot be "
                f"compared with {width} from {self._name}."
            )

    def record(self, width: int) -> None:
        self.require_match(width)
        self._db.set("embedder", self._name)
        self._db.set("width", width)

    @cached_property
    def _name(self) -> str:
        if callable(self._given):
            return _FUNCTION
        name = self._given or self._db.setting("embedder") or EMBEDDER
        folder = Path(name).expanduser()
        return str(folder.resolve() if folder.is_dir() else name)

    @cached_property
    def _function(self) -> Embed:
        if callable(self._given):
            return self._given
        # The store's lock comes before the one that Python 3.11 puts around a cached property.
        with self._db.transaction(writes=False):
            name = self._name
        if name == _FUNCTION:
            raise InputError(
                "The store was written with an embedding function of its own. To add or search, "
                "open it from Python with the same `embed`."
            )
        from unlearner.models.small_models import Embedder

        return Embedder(name)
