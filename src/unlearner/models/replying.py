"""Get a model's reply to a question, and no more than that."""

import re
from collections.abc import Sequence

from unlearner.data.example import Example
from unlearner.models.protocols import Generator

NEXT_QUESTION = re.compile(r"\n\s*Q(?:uestion)?:")


def replies(
    model: Generator, examples: Sequence[Example], max_tokens: int, avoid: Sequence[str] = ()
) -> list[str]:
    """Generate replies. A base model is stopped when it starts to invent the next question."""
    if model.is_chat:
        return model.generate(examples, max_tokens, avoid=avoid)
    texts = model.generate(
        examples, max_tokens, until=lambda text: bool(NEXT_QUESTION.search(text)), avoid=avoid
    )
    return [NEXT_QUESTION.split(text, maxsplit=1)[0] for text in texts]
