"""An embedding that needs no model, and a look at a store's bytes."""

import sqlite3
import zlib
from contextlib import closing

import numpy as np

from unlearner.core.text import keys
from unlearner.memory import Memory


def embed(texts):
    vectors = np.zeros((len(texts), 32))
    for vector, text in zip(vectors, texts, strict=True):
        for key in keys(text):
            vector += np.random.default_rng(zlib.crc32(key.encode())).normal(size=32)
    return vectors


def opened(folder, **options):
    return Memory(folder / "agent.db", **{"embed": embed, "patience": 0.2, **options})


def restored(dump, folder):
    with closing(sqlite3.connect(folder / "agent.db")) as database:
        database.executescript(dump.read_text(encoding="utf-8"))
    return opened(folder, create=False)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.glob("agent.db*")))
