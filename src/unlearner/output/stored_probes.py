"""One person's prompts and secrets, as a ledger stores them: compressed, then encrypted."""

import base64
import os
import zlib
from typing import Self

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import BaseModel

from unlearner.data.example import Example

_KEY_BYTES = 32
_NONCE_BYTES = 12
"""The size that AES-GCM is designed for."""


class StoredProbes(BaseModel):
    prompts: list[Example]
    secrets: list[str]
    """A reply leaks if it contains one of these, and its prompt does not."""

    def encrypted(self, ledger_secret: str, request: int) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        content = zlib.compress(self.model_dump_json(exclude_defaults=True).encode())
        ciphertext = _cipher(ledger_secret, request).encrypt(nonce, content, None)
        return base64.b64encode(nonce + ciphertext).decode()

    @classmethod
    def decrypted(cls, text: str, ledger_secret: str, request: int) -> Self:
        stored = base64.b64decode(text)
        nonce, ciphertext = stored[:_NONCE_BYTES], stored[_NONCE_BYTES:]
        content = _cipher(ledger_secret, request).decrypt(nonce, ciphertext, None)
        return cls.model_validate_json(zlib.decompress(content))


def _cipher(ledger_secret: str, request: int) -> AESGCM:
    """Each request has a key of its own, which differs from the key of the ledger's digests."""
    purpose = f"unlearner probes of request {request}".encode()
    return AESGCM(HKDF(SHA256(), _KEY_BYTES, None, purpose).derive(ledger_secret.encode()))
