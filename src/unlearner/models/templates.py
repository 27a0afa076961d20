"""Learn from a chat template where a reply goes, and where a model's reasoning does."""

from dataclasses import dataclass
from typing import Any

import regex
from jinja2 import TemplateError

from unlearner.data.example import Example

_ASKED, _THOUGHT, _SAID = "xqzaskedzqx", "xqzthoughtzqx", "xqzsaidzqx"
_QUESTION = {"role": "user", "content": _ASKED}
_REPLY = {"role": "assistant", "content": _SAID}
_REASONED = _REPLY | dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
_OPEN_TAG = regex.compile(r"<([\w:]*(?:think|thought|reason)\w*)>\s*$")


@dataclass(frozen=True)
class ReasoningMarkers:
    """The text that a chat template puts around a model's reasoning."""

    opening: str
    """The text between the generation prompt and the reasoning."""
    closing: str
    """Between the reasoning and the reply."""


class ChatTemplate:
    """A tokenizer's chat template. Its layout is found by rendering placeholder messages."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._takes_system = _SAID in self._tried([_REPLY | {"role": "system"}, _QUESTION])
        plain, thoughtful = (
            self._rendered([_QUESTION], thinking=on, add_generation_prompt=True)
            for on in (False, True)
        )
        head, _, self.tail = self._tried([_QUESTION, _REPLY]).partition(_SAID)
        left_open = _OPEN_TAG.search(plain)
        self._lead = f"</{left_open[1]}>\n\n" if left_open else _beyond(plain, head)
        with_reasoning = self._tried([_QUESTION, _REASONED], thinking=True)
        head, is_shown, rest = with_reasoning.partition(_THOUGHT)
        self.thinking: ReasoningMarkers | None = None
        if is_shown:
            self.thinking = ReasoningMarkers(_beyond(thoughtful, head), rest.partition(_SAID)[0])
        elif tag := _OPEN_TAG.search(thoughtful):
            self.thinking = ReasoningMarkers("", f"\n</{tag[1]}>\n\n")
        elif plain != thoughtful:
            self.thinking = ReasoningMarkers("", "")

    def text(self, example: Example) -> str:
        """Render the example up to the end of its completion."""
        thinking = self.thinking if example.thinking else None
        messages = example.messages(has_system=self._takes_system)
        frame = self._rendered(messages, thinking=bool(thinking), add_generation_prompt=True)
        lead = thinking.opening if thinking else self._lead
        reply = example.prefill + example.completion
        # A space before the reply is part of its first token.
        return frame + (lead if reply[:1].strip() else lead.rstrip(" ")) + reply

    def _rendered(self, messages: list[dict[str, str]], thinking: bool, **options: bool) -> str:
        return self._tokenizer.apply_chat_template(
            messages, tokenize=False, enable_thinking=thinking, **options
        )

    def _tried(self, messages: list[dict[str, str]], thinking: bool = False) -> str:
        try:
            return self._rendered(messages, thinking)
        except TemplateError:
            return ""


def _beyond(request: str, head: str) -> str:
    """The text that a full chat has between the generation prompt and the reply."""
    request, head = (text.partition(_ASKED)[2] for text in (request, head))
    return head.removeprefix(request) if head.startswith(request) else ""
