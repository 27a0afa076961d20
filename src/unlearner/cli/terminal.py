"""Show other people's text in a terminal without letting it act there."""

import re

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Text that Rich reads no markup in, with control characters spelt out."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style=style)


def say(*lines: str, style: str = "") -> None:
    """Never wrapped, so that a path can be copied."""
    Console().print(plain("\n".join(lines), style), soft_wrap=True)
