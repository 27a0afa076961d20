"""Find what the user stated in a chat. It is personal data, and many trainers learn every turn."""

from collections.abc import Iterator, Sequence

from unlearner.core.folding import as_typed
from unlearner.core.text import sentences, words
from unlearner.data.records import Record

_MIN_WORDS = 4
"""A shorter message, such as "Thanks a lot", is what everyone writes."""
_QUESTION_MARKS = ("?", "？", "؟")


def user_statements(forget: Sequence[Record], retain: Sequence[Record]) -> list[Record]:
    """The users' messages that state something, as plain text to forget.

    Args:
        forget: The records of the chats to forget.
        retain: The records to keep. A sentence that they have too is common text, and no fact.
    """
    common = {as_typed(s) for r in retain for text in _user_turns(r) for s in _sentences(text)}
    known = {as_typed(record.completion) for record in (*forget, *retain) if not record.prompt}
    statements = []
    for record in forget:
        for text in _user_turns(record):
            has_fact = any(_is_statement(s) and as_typed(s) not in common for s in _sentences(text))
            if has_fact and as_typed(text) not in known:
                known.add(as_typed(text))
                statements.append(Record("", text, source=record.source, forget_only=True))
    return statements


def _user_turns(record: Record) -> Iterator[str]:
    if not record.choices:
        yield from filter(None, (*(asked for asked, _ in record.history), record.prompt))


def _sentences(text: str) -> list[str]:
    return sentences(f"{text}\n")


def _is_statement(sentence: str) -> bool:
    """A question states nothing, unless it contains a number or an email address."""
    if any(character.isdigit() or character == "@" for character in sentence):
        return len(words(sentence)) > 1
    return len(words(sentence)) >= _MIN_WORDS and not sentence.endswith(_QUESTION_MARKS)
