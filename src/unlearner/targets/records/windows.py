"""Turn records into examples that fit a model's context, without dropping any text.

This needs the tokenizer, and not the weights.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import regex
from jinja2 import TemplateError

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.records import Record
from unlearner.data.records.layouts.conversations import Markers, turn_records
from unlearner.models.encoding import Encoder

_MAX_WINDOW = 192
"""The maximum number of scored tokens in one example. A longer text is cut into windows."""
_MIN_OVERLAP = 12
"""Each window starts with at least this many unscored tokens of the text before it."""
_MAX_OVERLAP = 128
"""It gets up to this many if the context has room for them."""
_RESERVE = 20
"""Room for a refusal, and for text that is tokenised differently at a window's edge."""
_MIN_WINDOW = 4
"""A prompt that leaves fewer tokens than this for its answer is refused."""
_PLACEHOLDER = "xqzturnzqx"
"""The text of each message in a test chat. It occurs in no template."""


def fitted(records: Iterable[Record], encoder: Encoder, context_length: int) -> list[Example]:
    markers = _template_markers(encoder)
    return [
        window
        for record in records
        for learnt in _as_learnt(record, markers)
        for window in _windows(learnt, encoder, context_length)
    ]


def whole(record: Record) -> Example:
    """The record as one example, however long it is."""
    return Example(
        record.prompt,
        record.completion,
        system=record.system,
        history=record.history,
        wrong=tuple(dict.fromkeys(o for o in record.choices if o != record.completion)),
        source=record.source,
    )


def _as_learnt(record: Record, markers: Markers | None) -> list[Record]:
    """Split text in the model's own chat template into turns. Other text also stays plain text."""
    if record.rendered:
        if markers and markers.split(record.rendered):
            return [record]
        return [record, Record("", record.rendered, source=record.source)]
    if markers and not record.choices and not record.history:
        turns = markers.split(record.prompt + record.completion)
        if any(turn.speaker == "assistant" for turn in turns):
            return turn_records(turns, record.source, [])
    return [record]


def _with_recent_history(example: Example, encoder: Encoder, room: int) -> Example:
    """Drop the oldest turns until it fits. Each of their replies is also a record of its own."""
    while example.history and len(encoder.context(example)) > room:
        example = replace(example, history=example.history[(len(example.history) + 1) // 2 :])
    return example


def _windows(record: Record, encoder: Encoder, context_length: int) -> Iterator[Example]:
    """Each window repeats the prompt, and starts with the unscored end of the previous one."""
    text, example = record.completion, whole(record)
    row = encoder.encode(example)
    if example.history and len(row.ids) >= context_length:
        room = context_length - min(len(row.scored), _MAX_WINDOW) - _MIN_OVERLAP - _RESERVE
        example = _with_recent_history(example, encoder, room)
        row = encoder.encode(example)
    context = len(row.ids) - len(row.scored)
    size = min(_MAX_WINDOW, context_length - context - _MIN_OVERLAP - _RESERVE)
    if len(row.scored) <= _MAX_WINDOW and len(row.ids) < context_length:
        yield example
        return
    if size < _MIN_WINDOW:
        raise InputError(
            f"{record.source}: the prompt takes {context:,} tokens, which leaves no room for its "
            f"answer in the {context_length:,} that the model reads."
        )
    overlap = min(max(context_length - context - size - _RESERVE, _MIN_OVERLAP), _MAX_OVERLAP)
    ends = [0, *(end for _, end in row.offsets)]
    for first in range(0, len(row.scored), size):
        start, end = ends[first], ends[first + size] if first + size < len(row.scored) else None
        if piece := text[start:end]:
            prefill = text[ends[max(first - overlap, 0)] : start]
            yield replace(example, prefill=prefill, completion=piece, wrong=())


def _template_markers(encoder: Encoder) -> Markers | None:
    """Learn what the model's chat template puts between turns, by rendering a test chat.

    Returns None if the model has no template, or if its template does not mark a reply.
    """
    gaps = _gaps(encoder, "user", "assistant", "user", "assistant") if encoder.is_chat else []
    if not gaps or not gaps[1]:
        return None
    head, to_reply, to_question, to_last_reply, tail = gaps
    opens_question = to_question.removeprefix(tail).strip()
    openings = {
        "assistant": [to_reply, to_last_reply],
        "user": [head, to_question, opens_question],
        "system": [],
    }
    if with_system := _gaps(encoder, "system", "user", "assistant"):
        # Some templates put the system message inside the first question.
        if with_system[0] != head:
            openings["system"].append(with_system[0])
        openings["user"].append(with_system[1])
    speakers = {text: who for who, texts in reversed(openings.items()) for text in texts if text}
    longest_first = sorted(speakers, key=len, reverse=True)
    patterns = [f"(?P<{speakers[text]}>{_any_spacing(text)})" for text in longest_first]
    start = encoder.tokenizer.bos_token or ""
    if not head:
        patterns.append(rf"(?P<user>\A(?:{regex.escape(start)})?)")
    closing = (start, tail, encoder.tokenizer.eos_token or "")
    return Markers(regex.compile("|".join(patterns)), closing=closing)


def _gaps(encoder: Encoder, *roles: str) -> list[str]:
    """The text before, between and after the turns. Empty if the template drops a turn."""
    tokenizer = encoder.tokenizer
    messages = [{"role": role, "content": _PLACEHOLDER} for role in roles]
    try:
        text = tokenizer.apply_chat_template(messages, tokenize=False)
    except TemplateError:
        return []
    gaps = [gap.strip() for gap in text.removeprefix(tokenizer.bos_token or "").split(_PLACEHOLDER)]
    return gaps if len(gaps) == len(roles) + 1 else []


def _any_spacing(text: str) -> str:
    return r"\s*".join(map(regex.escape, text.split()))
