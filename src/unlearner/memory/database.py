"""The SQLite file: its schema, its transactions, and erasing deleted bytes from it."""

import hashlib
import json
import secrets
import sqlite3
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unlearner.core.errors import InputError, RunError, reporting_os_errors
from unlearner.core.files import PRIVATE_FILE
from unlearner.core.names import same_label
from unlearner.memory import items

FORMAT = 2
AMONG = "IN (SELECT value FROM json_each(?))"
"""An SQL fragment that takes a list of any length as one parameter."""
_APPLICATION_ID = 0x554E4C4D
"""The application id that marks a file as a memory store."""
_WRITE_SECONDS = 300
"""How long a write waits for the lock. Clearing a large store takes minutes."""
_RETRY_SECONDS = 0.02
"""Seconds between tries, where SQLite does not wait by itself."""
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE memories (
    -- Never reused, and always higher than the serials of its sources.
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- live, replaced (emptied by a write to its key), or a blocked state: going (to be deleted),
    -- stale (to be rewritten if possible) or held (until a model has forgotten it).
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT, folded_subject TEXT, source TEXT, folded_source TEXT, key TEXT,
    created TEXT NOT NULL,
    wording BLOB, text TEXT NOT NULL, data TEXT, vector BLOB
);
CREATE INDEX by_state ON memories (state, kind);
CREATE INDEX by_subject ON memories (folded_subject) WHERE folded_subject IS NOT NULL;
CREATE INDEX by_source ON memories (folded_source) WHERE folded_source IS NOT NULL;
CREATE INDEX by_key ON memories (key) WHERE key IS NOT NULL;
CREATE INDEX by_wording ON memories (wording);
CREATE TABLE lineage (
    parent INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    child INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (parent, child)
) WITHOUT ROWID;
CREATE INDEX by_child ON lineage (child);
-- Not FTS5, whose segments keep deleted terms.
CREATE TABLE terms (term TEXT, serial INTEGER, PRIMARY KEY (term, serial)) WITHOUT ROWID;
CREATE TABLE requests (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE, created TEXT NOT NULL, selector BLOB NOT NULL,
    -- 0 if it found nothing, and repeated no request that had.
    matched INTEGER NOT NULL,
    -- blocked, removed, vacuumed or done.
    stage TEXT NOT NULL,
    weights TEXT
);
CREATE INDEX by_stage ON requests (stage);
CREATE TABLE forgotten (
    request TEXT NOT NULL REFERENCES requests (id),
    id TEXT NOT NULL, serial INTEGER NOT NULL, successor TEXT,
    PRIMARY KEY (request, id)
) WITHOUT ROWID;
CREATE INDEX by_id ON forgotten (id);
-- What the store forgot while it had format 1.
CREATE TABLE repeats_1 (digest BLOB, subject BLOB, PRIMARY KEY (digest, subject)) WITHOUT ROWID;
CREATE TABLE log (position INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);
"""
SINCE_FORMAT_2 = """
ALTER TABLE memories ADD COLUMN folded_namespace TEXT;
CREATE INDEX by_namespace ON memories (folded_namespace) WHERE folded_namespace IS NOT NULL;
CREATE TABLE repeats (digest BLOB, scope BLOB, PRIMARY KEY (digest, scope)) WITHOUT ROWID;
-- Memories that a request did not remove, although they may be related to it.
CREATE TABLE mentions (
    request TEXT NOT NULL REFERENCES requests (id), id TEXT NOT NULL, PRIMARY KEY (request, id)
) WITHOUT ROWID;
CREATE INDEX by_selector ON requests (selector)
"""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def new_id() -> str:
    return secrets.token_hex(8)


class Database:
    """One connection, which threads may share."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self.path, self._lock = path, threading.RLock()
        if not path.is_file():
            _create(path, is_allowed=create)
        with self._translating_errors():
            self._connection = sqlite3.connect(
                path, _WRITE_SECONDS, isolation_level=None, check_same_thread=False
            )
        self._connection.row_factory = sqlite3.Row
        self._connection.create_function("same_label", 2, same_label)
        self._connection.create_function("is_under", 2, items.is_under)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        with self._lock, self._translating_errors():
            self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            with self._connection:
                yield

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Execute a statement, inside a transaction. Pass a list for each `AMONG`."""
        given = [json.dumps(value) if isinstance(value, list) else value for value in values]
        return self._connection.execute(sql, given)

    def run_each(self, sql: str, rows: Iterable[tuple[Any, ...]]) -> None:
        self._connection.executemany(sql, rows)

    def column(self, sql: str, *values: Any) -> list[Any]:
        """The first column of a query's result. This needs no transaction."""
        with self._lock, self._translating_errors():
            return [row[0] for row in self.run(sql, *values)]

    def value(self, sql: str, *values: Any) -> Any:
        return next(iter(self.column(sql, *values)), None)

    def setting(self, name: str) -> Any:
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def set(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def hasher(self, text: str = "") -> Any:
        """A hash with this store's key, so that a digest reveals nothing without the store."""
        return hashlib.blake2b(text.encode(), key=self._secret, digest_size=16)

    def vacuum(self) -> None:
        """Rewrite the file. `secure_delete` misses the copies of rows that moved between pages."""
        self.column("VACUUM")

    def empty_journal(self, seconds: float) -> bool:
        """Empty the write-ahead log. Returns False if a reader still uses it after `seconds`."""
        deadline = time.monotonic() + seconds
        with self._lock, self._translating_errors():
            self.run(f"PRAGMA busy_timeout = {int(1000 * min(seconds, 1))}")
            try:
                while is_busy := self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                    if time.monotonic() >= deadline:
                        break
                    time.sleep(_RETRY_SECONDS)
            finally:
                self.run(f"PRAGMA busy_timeout = {1000 * _WRITE_SECONDS}")
        return not is_busy

    def _prepare(self) -> None:
        for pragma in (
            *("secure_delete = ON", "foreign_keys = ON", "synchronous = FULL"),
            *("temp_store = MEMORY", "trusted_schema = OFF", "cache_size = -32000"),
        ):
            self.column(f"PRAGMA {pragma}")
        with self.transaction(writes=False):
            is_new = self._is_new()
        _make_private(self.path, is_new=is_new)
        if is_new:
            with self.transaction():
                if self._is_new():
                    for statement in (_SCHEMA + SINCE_FORMAT_2).split(";"):
                        self.run(statement)
                    self.set("secret", secrets.token_bytes(32))
                    self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
                    self.run(f"PRAGMA user_version = {FORMAT}")
        self._use_write_ahead_log()
        self._secret = self.setting("secret")

    def _is_new(self) -> bool:
        if self.value("PRAGMA application_id") != _APPLICATION_ID:
            if self.value("SELECT count(*) FROM sqlite_master"):
                raise InputError(f"{self.path} is another program's database, so it is left alone.")
            return True
        if (version := self.value("PRAGMA user_version")) > FORMAT:
            raise InputError(f"{self.path} has format {version}. Upgrade unlearner to open it.")
        return False

    def _use_write_ahead_log(self) -> None:
        """This retries, because SQLite does not wait for a lock here, and processes may race."""
        for _ in range(int(_WRITE_SECONDS / _RETRY_SECONDS)):
            with self._translating_errors():
                try:
                    self.run("PRAGMA journal_mode = WAL").fetchall()
                    return
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_BUSY":
                        raise
            time.sleep(_RETRY_SECONDS)
        raise RunError(f"{self.path} is locked by another program.")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name in ("SQLITE_NOTADB", "SQLITE_CANTOPEN"):
                raise InputError(f"{self.path} is not a memory store: {error}.") from error
            raise RunError(f"The memory store {self.path} failed: {error}.") from error


def _make_private(store: Path, *, is_new: bool) -> None:
    """Make a new or world-accessible store private.

    Access for only a group is assumed to be intended.
    """
    for ending in ("", "-wal", "-shm"):
        path = store.with_name(store.name + ending)
        # This fails unless the user owns the file.
        with suppress(OSError):
            if (mode := path.stat().st_mode) & stat.S_IRWXO or is_new:
                path.chmod(mode & stat.S_IRWXU)


def _create(path: Path, *, is_allowed: bool) -> None:
    if path.is_dir() or not is_allowed:
        raise InputError(f"{path} is a folder." if path.is_dir() else f"{path}: no such file.")
    with reporting_os_errors(f"Cannot create {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite gives its other files the same permissions.
        with suppress(FileExistsError):
            path.touch(PRIVATE_FILE, exist_ok=False)
