"""Split a chat, in the `messages` or ShareGPT style, into one record per reply."""

from typing import Any

from unlearner.data.records import limits
from unlearner.data.records.cells import RowError, cell_text
from unlearner.data.records.record import Record
from unlearner.data.records.wording import quoted

_SPEAKERS = {
    **dict.fromkeys(("system", "developer"), "system"),
    # A tool's result is something the model is given, like a user's message.
    **dict.fromkeys(("user", "human", "tool", "function", "observation"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai"), "assistant"),
    "function_call": "assistant",
}


def is_chat(value: Any) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    fields = _fields(value[0])
    return ("role" in fields and "content" in fields) or ("from" in fields and "value" in fields)


def chat_records(messages: Any, system: str, source: str, left_out: list[str]) -> list[Record]:
    """The chat's records. What belongs to none of them is described in `left_out`."""
    if not isinstance(messages, list):
        raise RowError("the conversation should be a list of messages")
    limits.enforce(len(messages), limits.MAX_MESSAGES, "messages in a conversation", source)
    instructions = [system] if system else []
    asked: list[str] = []
    history: list[tuple[str, str]] = []
    records = []
    for number, message in enumerate(messages, 1):
        speaker, text = _read_message(message, f"message {number}", left_out)
        if not text:
            continue
        if speaker == "system":
            instructions.append(text)
            system = "\n\n".join(instructions)
        elif speaker == "user":
            asked.append(text)
        else:
            prompt = "\n\n".join(asked)
            place = f"{source}, message {number}" if history else source
            records.append(Record(prompt, text, system, history=tuple(history), source=place))
            history.append((prompt, text))
            asked.clear()
    if not records:
        raise RowError("the conversation has no reply from the assistant")
    if asked:
        left_out.append("last messages that have no reply")
    return records


def _fields(message: dict[Any, Any]) -> dict[str, Any]:
    return {str(name).strip().lower(): value for name, value in message.items()}


def _read_message(message: Any, name: str, left_out: list[str]) -> tuple[str, str]:
    if not isinstance(message, dict):
        raise RowError(f"{name} should be an object with a role and content")
    fields = _fields(message)
    role = cell_text(fields.get("role") or fields.get("from"), name)
    speaker = _SPEAKERS.get(role.lower())
    if speaker is None:
        raise RowError(f"{name} has the role {quoted(role)}, not system, user or assistant")

    content = next((fields[key] for key in ("content", "value", "text") if fields.get(key)), None)
    parts = [content]
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
    text = "\n".join(filter(None, (cell_text(part, name) for part in parts)))
    calls_a_tool = fields.get("tool_calls") or fields.get("function_call")
    if calls_a_tool or (content and None in parts):
        left_out.append("tool calls and attachments")
    elif not text and speaker != "system":
        raise RowError(f"{name} is empty")
    return speaker, text
