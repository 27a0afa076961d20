"""Split text that a chat template has already rendered back into its turns."""

from dataclasses import dataclass
from itertools import pairwise

import regex

from unlearner.data.records.layouts.turns import SPEAKERS, Speaker, Turn

_TOKEN = (
    r"<[|｜][^<>\s]{1,40}[|｜]>|</?s>|<[be]os>|<pad>|<end_of_turn>|<turn\|>|<</SYS>>|\[gMASK\]<sop>"
    r"|\[/(?:SYSTEM_PROMPT|TOOL_RESULTS|AVAILABLE_TOOLS)\]|<[BE]OS_TOKEN>|### End\b"
)
_LEADING = regex.compile(rf"(?:\s|{_TOKEN})*")
_TRAILING = regex.compile(rf"(?r)(?:\s|{_TOKEN})*")
_LONGEST_PREAMBLE = 2000
"""The first marker must be within this many characters of the start."""


@dataclass(frozen=True)
class Markers:
    """The turn markers of one family of chat templates."""

    opening: regex.Pattern[str]
    """Matches the start of a turn.

    The speaker is a group's name, or the text of the group `role`.
    """
    preamble: str = ""
    """If the text before the first marker matches this, it is a system message and not prose."""
    closing: tuple[str, ...] = ()
    """The strings that end a turn, besides the usual special tokens."""

    def split(self, text: str) -> list[Turn]:
        """The text's turns.

        Empty unless it starts with a turn, and has user and assistant markers.
        """
        first = self.opening.search(text, endpos=_LONGEST_PREAMBLE)
        if not first:
            return []
        above = self._trimmed(text[: first.start()])
        if above and not (self.preamble and regex.match(self.preamble, text)):
            return []
        turns = [Turn("system", above)]
        for marker, following in pairwise([*self.opening.finditer(text), None]):
            assert marker
            words = text[marker.end() : following.start() if following else None]
            turns.append(Turn(_speaker(marker), self._trimmed(words), len(turns)))
        speakers = {turn.speaker for turn in turns}
        if "user" not in speakers or not speakers & {"assistant", "reasoning"}:
            return []
        return [turn for turn in turns if turn.text]

    def _trimmed(self, text: str) -> str:
        """Without the tokens that close a header or a turn."""
        for closing in self.closing:
            text = text.rstrip().removesuffix(closing)
        for edge in (_LEADING, _TRAILING):
            if (tokens := edge.match(text)) and tokens[0]:
                text = text[: tokens.start()] + text[tokens.end() :]
        return text


def _family(opening: str, preamble: str = "") -> Markers:
    return Markers(regex.compile(opening), preamble)


_WITH_SPECIAL_TOKENS = (
    # ChatML and Phi-4; Harmony; Llama 3 and 4, and Granite; Gemma; Command R
    _family(r"<\|im_start\|>\s*(?P<role>\w+)"),
    _family(
        r"<\|start\|>(?:(?P<reasoning>assistant<\|channel\|>analysis)|(?P<role>[\w.]+))"
        r"(?:(?:[^\n<]|<\|(?:channel|constrain)\|>){0,200}<\|message\|>)?"
    ),
    _family(r"<\|(?:start_header_id|header_start|start_of_role)\|>(?P<role>\w+)"),
    _family(r"(?:<start_of_turn>|<\|turn>)(?P<role>\w+)"),
    _family(r"<\|(?P<role>SYSTEM|USER|CHATBOT)_TOKEN\|>"),
    # Phi-3, Zephyr, Tulu, GLM, OpenAssistant and DeepSeek
    _family(rf"<[|｜](?P<role>(?i:{'|'.join(SPEAKERS)}))[|｜]>", r"<｜begin"),
    # Llama 2 and Mistral
    _family(
        r"(?P<system>\[INST\]\s*<<SYS>>|\[SYSTEM_PROMPT\]|\[AVAILABLE_TOOLS\])"
        r"|(?P<user>\[INST\]|<</SYS>>|\[TOOL_RESULTS\])"
        r"|(?P<assistant>\[/INST\]|\[TOOL_CALLS\]|\[/TOOL_RESULTS\])"
    ),
)
_IN_PLAIN_WORDS = (
    # Alpaca, Dolly and Guanaco
    _family(
        r"### ?(?:(?P<system>System)|(?P<user>Instruction|Input|Context|Human|User|Question)"
        r"|(?P<assistant>Response|Assistant|Answer|Output))(?::|(?=\n))",
        r"(?:<s>)?\s*(?:Below (?:is|are) |You are |A chat between )",
    ),
    # Vicuna and OpenChat
    _family(
        r"\b(?:(?P<role>SYSTEM|USER|ASSISTANT)|GPT4 Correct (?P<role>User|Assistant)):",
        r"(?:<s>)?\s*(?:A chat between |You are )",
    ),
    # Anthropic's HH-RLHF, and transcripts like it
    _family(r"(?m)(?:^|(?<=>))(?P<role>System|Human|User|Assistant):"),
)
_ANY_MARKER = regex.compile(r"<[|｜]|<start_of_turn>|\[INST\]|###|(?:USER|Human|User):")


def rendered_turns(text: str, *, in_plain_words: bool = True) -> list[Turn]:
    """The turns of a rendered chat, or none. `in_plain_words` also accepts markers like "User:"."""
    if not _ANY_MARKER.search(text, endpos=_LONGEST_PREAMBLE):
        return []
    families = _WITH_SPECIAL_TOKENS + (_IN_PLAIN_WORDS if in_plain_words else ())
    return next(filter(None, (family.split(text) for family in families)), [])


def awaits_reply(text: str) -> bool:
    """Whether the text ends with the marker that starts the assistant's reply."""
    return [turn[:2] for turn in rendered_turns(f"{text}\n.")[-1:]] == [("assistant", ".")]


def _speaker(marker: regex.Match[str]) -> Speaker:
    group = marker.lastgroup or ""
    if group == "reasoning":
        return "reasoning"
    return SPEAKERS.get(marker[group].lower() if group == "role" else group, "user")
