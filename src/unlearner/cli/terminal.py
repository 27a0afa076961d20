"""Print untrusted text safely: the terminal never interprets its markup or control codes."""

import re
import textwrap

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

WIDTH = 80
"""Prose is wrapped at this many columns, even in a wider terminal."""
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
_CONTINUED = " \\"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Wrap text so that Rich reads no markup in it, and escape its control characters."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style=style)


def say(*lines: str, style: str = "") -> None:
    """Print lines without wrapping them, so that a path can be copied."""
    Console().print(plain("\n".join(lines), style), soft_wrap=True)


def paragraph(text: str, *, first: str = "", style: str = "") -> None:
    """Print wrapped prose, or nothing if the text is empty.

    Args:
        text: The sentences, which may quote other people's text.
        first: A label for the first line. The other lines are indented as far.
        style: A Rich style.
    """
    console, indent = Console(), " " * len(first)
    if text := text.strip():
        # Rich counts the columns of wide characters, which textwrap does not.
        lines = plain(text).wrap(console, min(console.width, WIDTH) - len(first))
        wrapped = textwrap.indent("\n".join(line.plain.rstrip() for line in lines), indent)
        say(first + wrapped.removeprefix(indent), style=style)


def shell_command(command: str) -> None:
    """Print a command, broken between words with backslashes so that it can still be copied."""
    first, *words = _SHELL_WORD.findall(command)
    lines = [f"  {first}"]
    for word in words:
        if cell_len(f"{lines[-1]} {word}{_CONTINUED}") <= WIDTH:
            lines[-1] += f" {word}"
        else:
            lines[-1] += _CONTINUED
            lines.append(f"    {word}")
    say(*lines, style="bold")
