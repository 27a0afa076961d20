"""Work out which option each multiple-choice answer refers to.

An answer of 2 may mean the second option, the third, or the option "2". Every format is tried on
every row. A format is chosen only if no other format that fits the file gives different answers.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any, NamedTuple

from unlearner.core.errors import InputError
from unlearner.core.folding import as_typed
from unlearner.core.wording import counted, itemised, quoted
from unlearner.data.records.cells import RowError, cell_structure, cell_text, is_blank
from unlearner.data.records.record import AnswerFormat

_NUMBER = re.compile(r"(\d{1,6})(?:[.,]0+)?")
_LETTER = re.compile(r"(?:(?:option|choice|op)[ _]?)?\(?(\w)(?:[.):]\s*(.*))?", re.DOTALL)


class ChoiceQuestion(NamedTuple):
    source: str
    options: Sequence[str]
    """Includes blank options, because answers count them."""
    labels: Sequence[str]
    answers: dict[str, str]
    """The row's value in each column that may contain the answer."""


def read_options(values: Sequence[Any], column: str) -> tuple[list[str], Sequence[str]]:
    """The options and their labels, from one cell for each option or from one cell with a list."""
    if all(is_blank(value) or value == [] for value in values):
        return [], ()
    labels: Sequence[Any] | None = None
    if len(values) == 1:
        parsed = cell_structure(values[0], column)
        if isinstance(parsed, list):
            values = parsed
            if parsed and all(isinstance(item, dict) and "text" in item for item in parsed):
                values = [item["text"] for item in parsed]
                if all("label" in item for item in parsed):
                    labels = [item["label"] for item in parsed]
        elif isinstance(parsed.get("text"), list) and isinstance(parsed.get("label"), list):
            values, labels = parsed["text"], parsed["label"]
        else:
            values, labels = list(parsed.values()), list(parsed)
    options = [cell_text(value, column) for value in values]
    if sum(map(bool, options)) < 2:
        raise RowError("there are fewer than two options")
    if labels is None:
        return options, ascii_lowercase
    return options, [cell_text(label, column).casefold() for label in labels]


def _option_at(question: ChoiceQuestion, position: int) -> str:
    return question.options[position] if 0 <= position < len(question.options) else ""


def _by_text(question: ChoiceQuestion, answer: str) -> str:
    # An open question has no options, so its answer is used as it is.
    if answer in question.options or not question.options:
        return answer
    folded = as_typed(answer)
    return next((option for option in question.options if as_typed(option) == folded), "")


def _open_answer(question: ChoiceQuestion, answer: str) -> str:
    """The answer of a row without options, unless it is only a number or a letter."""
    is_pointer = _NUMBER.fullmatch(answer) or _LETTER.fullmatch(answer.casefold())
    return "" if question.options or is_pointer else answer


def _by_letter(question: ChoiceQuestion, answer: str) -> str:
    match = _LETTER.fullmatch(answer.casefold())
    if not match or match[1] not in question.labels:
        return ""
    option = _option_at(question, question.labels.index(match[1]))
    return option if not match[2] or as_typed(match[2]) == as_typed(option) else ""


def _by_number(first: int, question: ChoiceQuestion, answer: str) -> str:
    match = _NUMBER.fullmatch(answer)
    return _option_at(question, int(match[1]) - first) if match else ""


_FORMATS: dict[AnswerFormat, tuple[str, Callable[[ChoiceQuestion, str], str]]] = {
    "text": ("the option's text", _by_text),
    "letter": ("the option's letter", _by_letter),
    "from-0": ("a number counting from 0", partial(_by_number, 0)),
    "from-1": ("a number counting from 1", partial(_by_number, 1)),
}
"""Each format's description and parser. A parser gives the option's text, or "" if none fits."""


class _Interpretation(NamedTuple):
    """The options that result from reading one answer column in one format."""

    column: str
    format: AnswerFormat
    meaning: str
    picked: list[str]


def right_options(
    questions: Sequence[ChoiceQuestion], given: AnswerFormat | None, origin: str
) -> tuple[list[str], list[str]]:
    """The right option of each question, and notes on how they were found."""
    readings = []
    for column in questions[0].answers:
        answered = [(question, question.answers[column]) for question in questions]
        for answer_format in [given] if given else _FORMATS:
            meaning, read = _FORMATS[answer_format]
            picked = [_open_answer(*pair) or read(*pair) for pair in answered]
            readings.append(_Interpretation(column, answer_format, meaning, picked))

    fitting = [reading for reading in readings if all(reading.picked)]
    if not fitting:
        nearest = min(readings, key=lambda reading: reading.picked.count(""))
        raise InputError(f"{origin}: {_mismatch_message(questions, nearest)}")
    for chosen in fitting:
        if all(other.picked == chosen.picked for other in fitting if other.column == chosen.column):
            note = f"Read {quoted(chosen.column)} as {chosen.meaning}."
            return chosen.picked, [note, *_disagreements(questions, chosen, readings)]

    candidates = [reading for reading in fitting if reading.column == fitting[0].column]
    raise InputError(
        f"{origin}: the answers in {quoted(candidates[0].column)} could be "
        f"{' or '.join(one.meaning for one in candidates)}, and no row shows which. "
        f"Add {' or '.join(f'--answer-format {one.format}' for one in candidates)}."
    )


def _mismatch_message(questions: Sequence[ChoiceQuestion], nearest: _Interpretation) -> str:
    name = quoted(nearest.column)
    problems = [
        f"{question.source}: {name} is "
        + (quoted(answer) if (answer := question.answers[nearest.column]) else "empty")
        for question, option in zip(questions, nearest.picked, strict=True)
        if not option
    ]
    return (
        f"read as {nearest.meaning}, {name} matches no option in {counted(len(problems), 'row')}. "
        f"Correct them, or check --answer-format:{itemised(problems)}"
    )


def _disagreements(
    questions: Sequence[ChoiceQuestion],
    chosen: _Interpretation,
    readings: list[_Interpretation],
) -> Iterator[str]:
    """Notes on the other answer columns, where they differ from the chosen one."""

    def differing(reading: _Interpretation) -> list[str]:
        rows = zip(questions, chosen.picked, reading.picked, strict=True)
        return [question.source for question, ours, theirs in rows if ours != theirs]

    for column in questions[0].answers:
        sources = min((differing(other) for other in readings if other.column == column), key=len)
        if len(sources) == len(questions):
            yield f"Ignored the column {quoted(column)}."
        elif sources:
            count = counted(len(sources), "row")
            yield f"{quoted(column)} disagrees with it in {count}, first {sources[0]}."
