"""The turns of a conversation in any format, and the records that are made from them."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from unlearner.data.records.record import Record

Speaker = Literal["system", "user", "assistant", "reasoning"]

SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter", "customer"), "user"),
    # A tool's result is input to the model, like a user's message.
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment"), "user"),
    **dict.fromkeys(("tool_response", "tool_result", "function_response"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "chatbot", "model", "ai"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call", "agent"), "assistant"),
}

_MAY_STATE_A_FACT = re.compile(r"[\d@]|(?:\S+\s+){3}\S|[^\0-\u0dff\u2000-\u2bff]{6}")
"""Matches a digit, an @, four words, or six characters of a script without spaces."""


class Turn(NamedTuple):
    speaker: Speaker
    text: str
    number: int = 0
    """The number of its message, if the file has a list of messages."""
    is_wanted: bool = True
    """False for a reply that training should avoid or skip."""


def turn_records(turns: Sequence[Turn], source: str, notes: list[str]) -> list[Record]:
    """One record for each reply and each piece of reasoning.

    Appends to `notes` what was skipped.
    """
    system, prompt, replies = "", "", 0
    asked: list[str] = []
    said: list[str] = []
    history: tuple[tuple[str, str], ...] = ()
    records = []
    for turn in turns:
        if turn.speaker == "system":
            system = f"{system}\n\n{turn.text}".strip()
        elif turn.speaker == "user":
            asked.append(turn.text)
        else:
            if asked:
                if prompt or said:
                    history = (*history, (prompt, "\n\n".join(said)))
                prompt, asked, said = "\n\n".join(asked), [], []
            place = f"{source}, message {turn.number}" if replies and turn.number else source
            forget_only = turn.speaker == "reasoning" or not turn.is_wanted
            record = Record(
                prompt, turn.text, system, history=history, source=place, forget_only=forget_only
            )
            records.append(record)
            if turn.speaker == "assistant":
                said.append(turn.text)
                replies += 1
    # Many trainers learn every turn. Unlearning a bare "Thanks" would only do harm.
    if _MAY_STATE_A_FACT.search(unanswered := "\n\n".join(asked)):
        records.append(Record("", unanswered, source=source, forget_only=True))
        notes.append("Read last messages that have no reply as plain text")
    elif unanswered:
        notes.append("Left out last messages of a few words that have no reply")
    return records
