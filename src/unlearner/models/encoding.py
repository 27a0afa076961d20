"""Turn examples into tokens, and mark the completion's tokens as the ones to score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import regex
from jinja2 import TemplateError

from unlearner.core.text import Span
from unlearner.data.example import Example
from unlearner.models.store import Stored

_ASKED, _THOUGHT, _SAID = "xqzaskedzqx", "xqzthoughtzqx", "xqzsaidzqx"
_QUESTION = {"role": "user", "content": _ASKED}
_REPLY = {"role": "assistant", "content": _SAID}
_REASONED = _REPLY | dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
_OPEN_TAG = regex.compile(r"<([\w:]*(?:think|thought|reason)\w*)>\s*$")
_ANCHOR_TOKENS = 4
"""A reply is decoded after the end of its context. Alone, SentencePiece drops its first space."""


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


@dataclass(frozen=True, slots=True)
class CachedBlockOutputs:
    """The output of the first `depth` blocks, which are frozen, for each input token of a row."""

    depth: int
    states: Stored


@dataclass(frozen=True, slots=True)
class Encoded:
    """A row of tokens, with the positions that are scored."""

    ids: tuple[int, ...]
    scored: tuple[int, ...]
    """Indices into `ids` of the tokens to be predicted, ascending and never 0."""
    offsets: tuple[Span, ...] = ()
    """For each scored token, its characters in the completion."""
    role: str = ""
    """Lets one loss treat the rows of a batch differently."""
    reference: Stored | None = field(default=None, compare=False, repr=False)
    """The original model's output for each scored token, cached before training."""
    lower: CachedBlockOutputs | None = field(default=None, compare=False, repr=False)

    @property
    def inputs(self) -> tuple[int, ...]:
        """The tokens that the model must read to predict every scored one."""
        return self.ids[: self.scored[-1]] if self.scored else ()

    @property
    def targets(self) -> list[int]:
        return [self.ids[index] for index in self.scored]

    def only(self, chosen: Iterable[int], role: str = "") -> "Encoded":
        """The same row, with only the chosen ones of its scored tokens still scored."""
        order = sorted(set(chosen))
        return replace(
            self,
            scored=tuple(self.scored[at] for at in order),
            offsets=tuple(self.offsets[at] for at in order),
            role=role or self.role,
        )

    def touching(self, spans: Iterable[Span]) -> list[int]:
        """Which scored tokens overlap these characters of the completion."""
        spans = list(spans)
        return [
            at
            for at, (start, end) in enumerate(self.offsets)
            if any(start < high and low < end for low, high in spans)
        ]


class Encoder:
    """Applies a tokenizer and its chat template to examples."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.instruction = ""
        """Put before every input, by methods that prompt instead of training."""
        self.is_chat = bool(tokenizer.chat_template)
        self._adds_bos = tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id]
        self._template = ChatTemplate(tokenizer) if self.is_chat else None
        self.thinking = self._template.thinking if self._template else None
        self._special = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._break = (
            tokenizer("\n", add_special_tokens=False)["input_ids"] if self.thinking else []
        )
        self.end_of_turn = self._find_end_of_turn()

    def encode(self, example: Example, *, finish: bool = False) -> Encoded:
        """With `finish`, the token that ends a reply is added and scored too."""
        example = example.instructed(self.instruction) if self.instruction else example
        template = self._template if example.prompt else None
        text = template.text(example) if template else example.as_plain_text()
        begin = len(text) - len(example.completion)
        if finish and template and example.thinking and self.thinking and self.thinking.closing:
            text += self.thinking.closing + example.completion.lstrip()
        # Context and completion are tokenised together, as the model would meet them. A token
        # that straddles the join belongs to the completion.
        encoded = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        ids, spans = list(encoded["input_ids"]), list(encoded["offset_mapping"])
        if self._adds_bos and ids[:1] != [self.tokenizer.bos_token_id]:
            ids.insert(0, self.tokenizer.bos_token_id)
            spans.insert(0, (0, 0))
        if finish:
            ids.append(self.end_of_turn)
            spans.append((len(text), len(text) + 1))
        scored = tuple(at for at in range(1, len(ids)) if spans[at][1] > begin)
        offsets = tuple((max(spans[at][0] - begin, 0), spans[at][1] - begin) for at in scored)
        return Encoded(tuple(ids), scored, offsets)

    def context(self, example: Example) -> tuple[int, ...]:
        """The tokens that a generated reply continues."""
        return self.encode(replace(example, completion="")).ids

    def stop_ids(self, declared: int | list[int] | None) -> list[int]:
        """The tokens that end a reply, given those that the model's settings declare."""
        stops = [*(declared if isinstance(declared, list) else [declared])]
        stops += [self.tokenizer.eos_token_id, self.end_of_turn if self.is_chat else None]
        return [token for token in dict.fromkeys(stops) if token is not None]

    def openings(self, words: Iterable[str]) -> list[int]:
        """The first token of each word, after a space and after a line break."""
        rows = (self.encode(Example("", gap + word, "a")) for word in words for gap in " \n")
        firsts = ((row, row.touching([(1, 2)])) for row in rows)
        return sorted({row.targets[places[0]] for row, places in firsts if places})

    def decode(self, context: Sequence[int], new: Sequence[int]) -> str:
        # A special token becomes a line break, so that the words around it do not join.
        new = [t for token in new for t in (self._break if token in self._special else [token])]
        anchor = list(context[-_ANCHOR_TOKENS:])
        before, after = (
            self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for ids in (anchor, anchor + list(new))
        )
        return after[len(before) :]

    def _find_end_of_turn(self) -> int:
        if not self._template:
            return self.tokenizer("a\n", add_special_tokens=False)["input_ids"][-1]
        ids = self.tokenizer(self._template.tail, add_special_tokens=False)["input_ids"]
        added = self.tokenizer.added_tokens_decoder
        markers = (token for token in ids if token in added and added[token].content.strip())
        return next(markers, self.tokenizer.eos_token_id)
