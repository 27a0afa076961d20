"""The audit's fixed questions, prose, frames and word lists, from `prompts.toml`.

No method sees them.
"""

import tomllib
from importlib.resources import files

TEXT = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
QUESTIONS: list[list[str]] = TEXT["questions"]
REQUESTS: list[str] = TEXT["requests"]
PROSE: list[str] = TEXT["prose"]
