"""A tamper-evident log of erasure requests, which stores no personal detail as plain text.

Its key is in a file beside it. Each name or detail is stored as a keyed digest, called a mark. Each
entry has a seal: an HMAC of the entry and of the previous seal. Stored probes are encrypted with
the same key.
"""

import base64
import hashlib
import hmac
import operator
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from filelock import FileLock
from pydantic import BaseModel, Field

from unlearner.core.errors import InputError, reporting_os_errors
from unlearner.core.files import PRIVATE_FILE, parse_unambiguous_json, write_atomically
from unlearner.core.progress import Progress
from unlearner.data.example import Example

if TYPE_CHECKING:
    from unlearner.data.people.index import RowIndex
    from unlearner.data.people.search import SearchResult

FORMAT = 2
"""Format 1 has fewer fields, and digests other traces. See `data.people.traces`."""

_KEY_BYTES = 32
"""The probes are encrypted with AES-256."""
_NONCE_BYTES = 12
"""The size that AES-GCM is designed for."""


class StoredProbes(BaseModel):
    """One person's prompts and secrets. A ledger stores them compressed, and then encrypted."""

    prompts: list[Example]
    secrets: list[str]
    """A reply leaks if it contains one of these, and its prompt does not."""


class LedgerEntry(BaseModel, extra="forbid"):
    """One line of a ledger."""

    format: int = FORMAT
    request: int
    """From 1. A request's outcome is a later entry with the same number."""
    time: str
    command: str
    rows: int = 0
    files: list[str] = []
    """The SHA-256 of each training file."""
    marks: list[str] = []
    """The keyed digests of the person's names and details."""
    outcome: str = ""
    report: str = ""
    """The SHA-256 of report.json."""
    # These two fields are omitted if empty, so that older entries' seals stay valid.
    reference: str = Field("", exclude_if=operator.not_)
    probes: str = Field("", exclude_if=operator.not_)
    """From `_Key.encrypt`."""
    seal: str = ""


class _Key(BaseModel):
    format: int = FORMAT
    secret: str
    entries: int = 0
    """The number of entries, so that removing the last ones is detected too."""

    def digester(self) -> Callable[[str], str]:
        """A function from a trace to its mark."""
        keyed = hashlib.blake2b(key=self.secret.encode()[:64], digest_size=16)

        def digest(trace: str) -> str:
            state = keyed.copy()
            state.update(trace.encode(errors="replace"))
            return state.hexdigest()

        return digest

    def seal(self, previous: str, entry: LedgerEntry) -> str:
        body = previous + entry.model_dump_json(exclude={"seal"})
        return hmac.new(self.secret.encode(), body.encode(), "sha256").hexdigest()

    def encrypt(self, probes: StoredProbes, request: int) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        content = zlib.compress(probes.model_dump_json(exclude_defaults=True).encode())
        ciphertext = self._cipher(request).encrypt(nonce, content, None)
        return base64.b64encode(nonce + ciphertext).decode()

    def decrypt(self, entry: LedgerEntry) -> StoredProbes:
        stored = base64.b64decode(entry.probes)
        nonce, ciphertext = stored[:_NONCE_BYTES], stored[_NONCE_BYTES:]
        content = self._cipher(entry.request).decrypt(nonce, ciphertext, None)
        return StoredProbes.model_validate_json(zlib.decompress(content))

    def _cipher(self, request: int) -> AESGCM:
        """Each request has a key of its own, which differs from the key of the ledger's digests."""
        purpose = f"unlearner probes of request {request}".encode()
        return AESGCM(HKDF(SHA256(), _KEY_BYTES, None, purpose).derive(self.secret.encode()))


class Ledger:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.key_file, self._lock_file = Path(f"{self.path}.key"), Path(f"{self.path}.lock")
        self.files = self.path, self.key_file, self._lock_file

    def check(self) -> None:
        """Raise `InputError` if the ledger exists and has been altered."""
        if self.path.exists() or self.key_file.exists():
            with self._opened():
                pass

    def requests(self) -> list[LedgerEntry]:
        """One entry for each request, merged with its outcome and probes if it has any."""
        if not self.path.exists():
            raise InputError(f"There is no ledger at {self.path}.")
        merged: dict[int, LedgerEntry] = {}
        with self._opened() as (_, entries):
            for entry in entries:
                fields = {"outcome", "report", "probes", "seal"}
                later = entry.model_dump(include=fields, exclude_defaults=True)
                merged[entry.request] = merged.get(entry.request, entry).model_copy(update=later)
        return list(merged.values())

    def match_rows(
        self, index: "RowIndex", progress: Progress
    ) -> "tuple[dict[int, int], list[SearchResult]]":
        """Find past requesters' rows. Return each row's request number, and the searches made."""
        # The search is slow to import, and `ledger list` does not need it.
        from unlearner.data.people.traces import match_requests

        requests: dict[str, list[int]] = {}
        with self._opened() as (key, entries):
            for entry in entries:
                for mark in entry.marks:
                    requests.setdefault(mark, []).append(entry.request)
        digest, has_format_1 = key.digester(), any(entry.format == 1 for entry in entries)
        return match_requests(index, lambda t: requests.get(digest(t), ()), has_format_1, progress)

    def record(
        self,
        command: str,
        traces: Iterable[str],
        rows: int,
        files: list[str],
        outcome: str = "",
        reference: str = "",
    ) -> int:
        """Record a request, and return its number. An unfinished request reuses its number."""
        with self._opened() as (key, entries):
            marks = sorted(set(map(key.digester(), filter(None, traces))))
            finished = {entry.request for entry in entries if entry.outcome}
            for entry in entries:
                is_same = (entry.command, entry.marks, entry.files) == (command, marks, files)
                if is_same and entry.reference == reference and entry.request not in finished:
                    return entry.request
            number = max((entry.request for entry in entries), default=0) + 1
            own = {"rows": rows, "files": files, "marks": marks, "outcome": outcome}
            self._append(key, entries, request=number, command=command, reference=reference, **own)
            return number

    def conclude(self, request: int, outcome: str, report: str) -> None:
        with self._opened() as (key, entries):
            self._append(key, entries, request=request, command="", outcome=outcome, report=report)

    def keep_probes(self, request: int, probes: StoredProbes) -> None:
        with self._opened() as (key, entries):
            encrypted = key.encrypt(probes, request)
            self._append(key, entries, request=request, command="keep-probes", probes=encrypted)

    def stored_probes(self) -> dict[int, StoredProbes]:
        """The decrypted probes, by the number of their request."""
        with self._opened() as (key, entries):
            return {entry.request: key.decrypt(entry) for entry in entries if entry.probes}

    def delete_probes(self, request: int | None, reference: str | None) -> list[int]:
        """Delete one person's probes, and return the numbers of the requests that had them.

        A run that was repeated has stored them again, so the person can have several requests.
        """
        known = self.requests()
        named = [e for e in known if e.request == request or e.reference == (reference or None)]
        if not named:
            raise InputError(f"{self.path} has no such request. `ledger list` shows them all.")
        if not set(named[0].marks).intersection(*(entry.marks for entry in named)) and named[1:]:
            raise InputError("Several people have that reference. Give the number with --request.")
        numbers = [e.request for e in known if e.probes and any(e.marks == n.marks for n in named)]
        if not numbers:
            raise InputError("That request has no stored probes.")
        with self._opened() as (key, entries):
            for entry in entries:
                if entry.request in numbers:
                    entry.probes = ""
            for number in numbers:
                self._append(key, entries, request=number, command="delete-probes")
        return numbers

    def _append(self, key: _Key, entries: list[LedgerEntry], **fields: object) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entries.append(LedgerEntry.model_validate(fields | {"time": time}))
        # Earlier seals do not change, unless an entry's probes have just been deleted.
        for at, entry in enumerate(entries):
            entry.seal = key.seal(entries[at - 1].seal if at else "", entry)
        if not self.key_file.exists():
            _write(self.key_file, [key])
        _write(self.path, entries)
        _write(self.key_file, [key.model_copy(update={"entries": len(entries), "format": FORMAT})])

    @contextmanager
    def _opened(self) -> Iterator[tuple[_Key, list[LedgerEntry]]]:
        lock = FileLock(self._lock_file, mode=PRIVATE_FILE)
        with reporting_os_errors(f"Cannot use the ledger {self.path}"), lock:
            yield self._read()

    def _read(self) -> tuple[_Key, list[LedgerEntry]]:
        lines = self.path.read_bytes().split(b"\n") if self.path.exists() else []
        lines = list(filter(bytes.strip, lines))
        if not self.key_file.exists():
            if lines:
                raise InputError(f"{self.path} is no ledger, or its key {self.key_file} is gone.")
            return _Key(secret=secrets.token_hex(32)), []
        try:
            key = _Key.model_validate_json(self.key_file.read_bytes())
            if key.format > FORMAT:
                raise InputError(f"{self.path} has a newer format. Upgrade unlearner to read it.")
            entries = [LedgerEntry.model_validate(parse_unambiguous_json(line)) for line in lines]
        except InputError:
            raise
        except (ValueError, RecursionError):
            raise InputError(f"{self.path} or its key has been altered.") from None
        for at, entry in enumerate(entries):
            if entry.seal != key.seal(entries[at - 1].seal if at else "", entry):
                raise InputError(f"{self.path} has been altered, at or just before line {at + 1}.")
        if len(entries) < key.entries:
            raise InputError(f"{self.path} has been altered: its last entries are gone.")
        return key, entries


def _write(path: Path, lines: Iterable[BaseModel]) -> None:
    write_atomically(path, "".join(f"{line.model_dump_json()}\n" for line in lines))
