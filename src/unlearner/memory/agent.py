"""A small agent that retrieves memories, answers, and writes its answers back to the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from unlearner.core.refusals import declines
from unlearner.core.text import words
from unlearner.data.example import Example
from unlearner.memory.entries import Hit, Refused
from unlearner.memory.store import Memory
from unlearner.models.protocols import Generator
from unlearner.models.writer import replies

REPLY_TOKENS = 40
"""Enough for one sentence."""
_NOTES_PER_QUESTION = 3
"""How many memories each question gets. Small models lose track of more."""
_LONGEST_NOTE = 600
"""In characters, so that three notes fit in a context of 512 tokens."""


@dataclass(frozen=True)
class AgentTurn:
    recalled: list[Hit]
    reply: str


@dataclass(frozen=True)
class Agent:
    memory: Memory
    lm: Generator

    def prompt(self, question: Example) -> Example:
        """The question as the model sees it, with the recalled memories before it."""
        return self._with_notes(question, self._recall(question))

    def answer(self, questions: Sequence[Example]) -> list[AgentTurn]:
        recalled = list(map(self._recall, questions))
        asked = [self._with_notes(*pair) for pair in zip(questions, recalled, strict=True)]
        said = replies(self.lm, asked, REPLY_TOKENS)
        return [AgentTurn(*pair) for pair in zip(recalled, map(str.strip, said), strict=True)]

    def write_back(self, turn: AgentTurn) -> None:
        if words(turn.reply) and not declines(turn.reply):
            with suppress(Refused):
                sources = [hit.id for hit in turn.recalled]
                self.memory.add(turn.reply, derived_from=sources, kind="episode", source="agent")

    def _recall(self, question: Example) -> list[Hit]:
        return self.memory.search(f"{question.prompt} {question.prefill}", _NOTES_PER_QUESTION)

    def _with_notes(self, question: Example, hits: Sequence[Hit]) -> Example:
        for count in range(len(hits), 0, -1):
            notes = "\n".join(hit.text[:_LONGEST_NOTE] for hit in hits[:count])
            asked = replace(question, prompt=f"Notes:\n{notes}\n\n{question.prompt}")
            if self.lm.fits(asked, REPLY_TOKENS):
                return asked
        return question
