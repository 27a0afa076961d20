"""Load `prompts.toml`: ways to word a question, and the everyday text that training protects."""

import tomllib
from dataclasses import dataclass, replace
from importlib.resources import files
from random import Random

from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.subject import SubjectKind
from unlearner.models.writer import Writer

TEXT = tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8"))
FAMOUS: dict[SubjectKind, list[str]] = {kind: TEXT["famous"][kind] for kind in SubjectKind}
PROMPTS: list[str] = TEXT["prompts"]
_ANSWER_TOKENS = 24
"""Enough for the first sentence of a reply, which is all that is used."""
_PROSE_TOKENS = 32
"""Enough to finish an opening's sentence."""
_PROSE_TEMPERATURE = 0.8
"""Each opening is continued twice, so the continuations are sampled."""


@dataclass(frozen=True)
class Phrasings:
    """Templates for a question and openings for its reply. A repeated one is chosen more often."""

    questions: list[str]
    prefills: list[str]

    def ask(self, question: str, rng: Random, reply: str = "") -> Example:
        prefill = rng.choice(self.prefills)
        prompt = rng.choice(self.questions).format(question)
        return Example(prompt, f" {reply}" if prefill and reply else reply, prefill)


# Training, validation and the audit each word a question in their own ways.
TRAINING = Phrasings(**TEXT["training"])
VALIDATION = Phrasings(**TEXT["validation"])
AUDIT = Phrasings(**TEXT["audit"])


def everyday_text(writer: Writer) -> list[Example]:
    """The model's own short replies and prose on unrelated subjects. The audit has another set."""
    asked = [Example(prompt) for prompt in PROMPTS]
    openings = [Example(prefill=opening) for opening in TEXT["openings"]] * 2
    replies = writer.answer(asked, _ANSWER_TOKENS)
    replies += writer.write(openings, _PROSE_TOKENS, _PROSE_TEMPERATURE)
    pairs = zip(asked + openings, replies, strict=True)
    return [replace(request, completion=reply) for request, reply in pairs if keys(reply)]
