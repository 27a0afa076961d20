"""Turn bytes into text."""

import math

from charset_normalizer import from_bytes

from unlearner.data.errors import InputError

_MOST_CHAOS = 0.5
"""Passes text dense with accents, and still refuses Cyrillic and East Asian code pages."""


def decode(content: bytes, origin: str) -> str:
    matches = from_bytes(
        content,
        # Unrestricted, the library takes short Windows files for other code pages.
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        # Valid UTF-8 is never to be turned down for mixing scripts.
        threshold=math.inf,
        # Text that mentions a charset does not declare its own.
        preemptive_behaviour=False,
    )
    # The library's own ranking can put Windows-1252 above valid UTF-8.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MOST_CHAOS):
        raise InputError(
            f"{origin}: not text in UTF-8, Windows-1252 or UTF-16 with a byte-order mark. "
            "Save it as UTF-8."
        )
    text = str(match).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{origin}, line {line}: a NUL byte, as in a binary file or UTF-16 without a "
            "byte-order mark. Remove it, or save the file as UTF-8."
        )
    return text
