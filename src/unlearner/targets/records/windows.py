"""Fit records to a model's context, dropping no text. It needs the tokenizer, not the weights."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.records import Record
from unlearner.data.records.layouts.rendered import Markers
from unlearner.data.records.layouts.turns import turn_records
from unlearner.models.encoding import Encoder
from unlearner.targets.records.markers import own_markers

_WINDOW = 192
_OVERLAP = 12
_CONTEXT = 128
"""Tokens of the text before a window, where the model has room for them."""
_SPARE = 20
"""Room for a refusal, and for tokens that split differently at a window's edge."""
_SMALLEST_WINDOW = 4


def fitted(records: Iterable[Record], encoder: Encoder, context_length: int) -> list[Example]:
    markers = own_markers(encoder)
    return [
        window
        for record in records
        for learnt in _as_learnt(record, markers)
        for window in _windows(learnt, encoder, context_length)
    ]


def whole(record: Record) -> Example:
    return Example(
        record.prompt,
        record.completion,
        system=record.system,
        history=record.history,
        wrong=tuple(dict.fromkeys(o for o in record.choices if o != record.completion)),
        source=record.source,
    )


def _as_learnt(record: Record, markers: Markers | None) -> list[Record]:
    """Text that the model's own template rendered is its turns. Any other is also just text."""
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
    """The oldest turns give way. Each of their replies is a record in its own right."""
    while example.history and len(encoder.context(example)) > room:
        example = replace(example, history=example.history[(len(example.history) + 1) // 2 :])
    return example


def _windows(record: Record, encoder: Encoder, context_length: int) -> Iterator[Example]:
    """Each window repeats the prompt, and opens with the unscored end of the one before."""
    text, example = record.completion, whole(record)
    row = encoder.encode(example)
    if example.history and len(row.ids) >= context_length:
        room = context_length - min(len(row.scored), _WINDOW) - _OVERLAP - _SPARE
        example = _with_recent_history(example, encoder, room)
        row = encoder.encode(example)
    context = len(row.ids) - len(row.scored)
    size = min(_WINDOW, context_length - context - _OVERLAP - _SPARE)
    if len(row.scored) <= _WINDOW and len(row.ids) < context_length:
        yield example
        return
    if size < _SMALLEST_WINDOW:
        raise InputError(
            f"{record.source}: the prompt takes {context:,} tokens, which leaves no room for its "
            f"answer in the {context_length:,} that the model reads."
        )
    overlap = min(max(context_length - context - size - _SPARE, _OVERLAP), _CONTEXT)
    ends = [0, *(end for _, end in row.offsets)]
    for first in range(0, len(row.scored), size):
        start, end = ends[first], ends[first + size] if first + size < len(row.scored) else None
        if piece := text[start:end]:
            yield replace(
                example,
                prefill=text[ends[max(first - overlap, 0)] : start],
                completion=piece,
                wrong=(),
            )
