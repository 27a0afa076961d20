"""Unrelated text that training protects. The audit has its own, separate set."""

from dataclasses import replace

from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.subject import SubjectKind
from unlearner.models.writer import Writer
from unlearner.targets.phrasings import TEXT

FAMOUS: dict[SubjectKind, list[str]] = {kind: TEXT["famous"][kind] for kind in SubjectKind}
PROMPTS: list[str] = TEXT["prompts"]
_ANSWER_TOKENS = 24
"""Enough for the first sentence of a reply, which is all that is used."""
_PROSE_TOKENS = 32
"""Enough to finish an opening's sentence."""
_PROSE_TEMPERATURE = 0.8
"""Each opening is continued twice, so the continuations are sampled."""


def everyday_text(writer: Writer) -> list[Example]:
    """The model's own short replies and prose on unrelated subjects."""
    asked = [Example(prompt) for prompt in PROMPTS]
    openings = [Example(prefill=opening) for opening in TEXT["openings"]] * 2
    replies = writer.answer(asked, _ANSWER_TOKENS)
    replies += writer.write(openings, _PROSE_TOKENS, _PROSE_TEMPERATURE)
    pairs = zip(asked + openings, replies, strict=True)
    return [replace(request, completion=reply) for request, reply in pairs if keys(reply)]
