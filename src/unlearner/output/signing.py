"""Write and check a receipt, which signs a request's files, models and verdict with Ed25519."""

import base64
import json
import os
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from unlearner.core.errors import InputError, reporting_os_errors
from unlearner.core.files import parse_unambiguous_json, write_atomically
from unlearner.output.inventory import sha256
from unlearner.output.ownership import RECEIPT_FILE
from unlearner.report import Report
from unlearner.report.files import HTML_NAME, JSON_NAME

FORMAT = 1
_PASSWORD = "UNLEARNER_KEY_PASSWORD"
_LARGEST_KEY = 1 << 16
"""In bytes. A real key has a few hundred, and the path might name a model by mistake."""


def read_private_key(path: str | Path) -> Ed25519PrivateKey:
    text, password = _read(path), os.environ.get(_PASSWORD, "").encode() or None
    is_ssh = b"OPENSSH PRIVATE KEY" in text
    load = serialization.load_ssh_private_key if is_ssh else serialization.load_pem_private_key
    try:
        key: Any = load(text, password)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(
            f"{path} is no private key, or {_PASSWORD} is not its password. "
            "`ssh-keygen -t ed25519` makes one."
        ) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key. `ssh-keygen -t ed25519` makes one.")
    return key


def read_public_key(path: str | Path) -> Ed25519PublicKey:
    text = _read(path)
    is_pem = text.startswith(b"-----")
    load = serialization.load_pem_public_key if is_pem else serialization.load_ssh_public_key
    try:
        key: Any = load(text)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is not an Ed25519 public key, as in id_ed25519.pub.")
    return key


def public_part(key: Ed25519PrivateKey) -> str:
    formats = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return key.public_key().public_bytes(*formats).decode()


def write_receipt(
    folder: Path, report: Report, request: str, files: list[str], key: Ed25519PrivateKey
) -> None:
    """Sign the report that is in `folder`. `files` are the training files' digests."""
    body = {
        "format": FORMAT,
        "created": report.created,
        "request": request,
        "training_data": files,
        "models": {who: model.files for who, model in report.fingerprints.items()},
        "verdict": report.verdict,
        "reports": {name: sha256(folder / name) for name in (JSON_NAME, HTML_NAME)},
        "signer": public_part(key),
    }
    signature = base64.b64encode(key.sign(_canonical(body))).decode()
    write_atomically(folder / RECEIPT_FILE, json.dumps(body | {"signature": signature}, indent=2))


def fault_in_receipt(folder: Path, key: Ed25519PublicKey) -> str:
    """Say what is wrong, or return "" if the key signed a receipt for these reports."""
    try:
        body = parse_unambiguous_json((folder / RECEIPT_FILE).read_bytes())
        signature = base64.b64decode(body.pop("signature"), validate=True)
        key.verify(signature, _canonical(body))
    except OSError:
        return f"There is no {RECEIPT_FILE}, so nothing is signed."
    except (InvalidSignature, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return "The receipt was altered, or was signed with another key."
    if body["format"] > FORMAT:
        raise InputError("The receipt has a newer format. Upgrade unlearner to read it.")
    faults = []
    for name, signed in body["reports"].items():
        if not (folder / name).is_file():
            faults.append(f"{name} was signed, and is missing.")
        elif sha256(folder / name) != signed:
            faults.append(f"{name} changed after signing.")
    return " ".join(faults)


def _canonical(body: dict[str, Any]) -> bytes:
    return json.dumps(body, sort_keys=True, separators=(",", ":")).encode()


def _read(path: str | Path) -> bytes:
    with reporting_os_errors(str(path)), Path(path).expanduser().open("rb") as file:
        return file.read(_LARGEST_KEY).strip() + b"\n"
