"""Count, on someone else's questions, what the original answered and the new model still does."""

from collections.abc import Sequence
from dataclasses import dataclass

from unlearner.data.example import Example
from unlearner.data.text import gives_answer, keys

REPLY_TOKENS = 30


@dataclass(frozen=True)
class Question:
    example: Example
    query: str
    answer: str
    kind: str = ""


def countable(questions: Sequence[Question]) -> list[int]:
    """Indices of the distinct questions whose answer is not in the prompt."""
    first: dict[tuple[str, ...], int] = {}
    for index, question in enumerate(questions):
        if not gives_answer(question.query, question.answer):
            first.setdefault(keys(question.query), index)
    return list(first.values())
