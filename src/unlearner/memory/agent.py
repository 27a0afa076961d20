"""Put a question to a model as an agent does: after the memories that it recalls for it."""

from collections.abc import Sequence
from dataclasses import replace

from unlearner.data.example import Example
from unlearner.memory.entries import Hit
from unlearner.memory.store import Memory
from unlearner.models.protocols import Generator

REPLY_TOKENS = 40
"""Enough for one sentence."""
_NOTES_PER_QUESTION = 3
"""How many memories each question gets. Small models lose track of more."""
_LONGEST_NOTE = 600
"""In characters, so that three notes fit in a context of 512 tokens."""


def recall(memory: Memory, question: Example) -> list[Hit]:
    return memory.search(f"{question.prompt} {question.prefill}", _NOTES_PER_QUESTION)


def with_notes(lm: Generator, question: Example, hits: Sequence[Hit]) -> Example:
    """The question as the model sees it, after as many of the memories as fit."""
    for count in range(len(hits), 0, -1):
        notes = "\n".join(hit.text[:_LONGEST_NOTE] for hit in hits[:count])
        asked = replace(question, prompt=f"Notes:\n{notes}\n\n{question.prompt}")
        if lm.fits(asked, REPLY_TOKENS):
            return asked
    return question
