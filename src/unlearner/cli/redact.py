"""`unlearner redact`."""

from typing import Annotated

from unlearner.cli.options import Folder, Overwrite, option
from unlearner.cli.terminal import say


def redact(
    folder: Folder,
    out: Annotated[str, option("--out", "DIR", "Where the redacted reports go.")],
    overwrite: Overwrite = False,
) -> None:
    """Make reports fit to send on, with no name, question or reply, from finished ones."""
    from unlearner import api

    say(f"Report: {api.redact(folder, out, overwrite=overwrite).out / 'report.html'}")
