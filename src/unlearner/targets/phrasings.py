"""Ways to word a question. Training, validation and the audit each have their own."""

import random
import tomllib
from dataclasses import dataclass
from importlib.resources import files

from unlearner.data.example import Example

TEXT = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Phrasings:
    """Templates for a question and openings for its reply. A repeated one is chosen more often."""

    questions: list[str]
    prefills: list[str]

    def ask(self, question: str, rng: random.Random, reply: str = "") -> Example:
        prefill = rng.choice(self.prefills)
        prompt = rng.choice(self.questions).format(question)
        return Example(prompt, f" {reply}" if prefill and reply else reply, prefill)


TRAINING = Phrasings(**TEXT["training"])
VALIDATION = Phrasings(**TEXT["validation"])
AUDIT = Phrasings(**TEXT["audit"])
