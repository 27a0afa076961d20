"""Work out which option each multiple-choice answer refers to.

An answer of 2 may mean the second option, the third, or the option "2". Every format is tried on
every row. A format is chosen only if no other format that fits the file gives different answers.
"""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import Any, NamedTuple

from unlearner.core.errors import InputError
from unlearner.core.folding import as_typed
from unlearner.core.wording import counted, itemised, quoted
from unlearner.data.records.cells import RowError, cell_structure, cell_text, is_blank
from unlearner.data.records.record import AnswerFormat

_NUMBER = re.compile(r"(\d{1,6})(?:[.,]0+)?")
_LETTER = re.compile(r"(?:(?:option|choice|op)[ _]?)?\(?(\w)(?:[.):]\s*(.*))?", re.DOTALL)
_FORMATS: dict[AnswerFormat, str] = {
    "text": "the option's text",
    "letter": "the option's letter",
    "from-0": "a number counting from 0",
    "from-1": "a number counting from 1",
}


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


def _picked_option(question: ChoiceQuestion, answer: str, answer_format: AnswerFormat) -> str:
    """The text of the option that the answer means in this format. Empty if none fits."""
    number, letter = _NUMBER.fullmatch(answer), _LETTER.fullmatch(answer.casefold())
    if not (options := dict(enumerate(question.options))):
        # The answer to an open question is used as it is, unless it only points to an option.
        return answer if answer_format == "text" or not (number or letter) else ""
    if answer_format == "text":
        if answer in question.options:
            return answer
        folded = as_typed(answer)
        return next((option for option in question.options if as_typed(option) == folded), "")
    if answer_format == "letter":
        if not letter or letter[1] not in question.labels:
            return ""
        option = options.get(question.labels.index(letter[1]), "")
        return option if not letter[2] or as_typed(letter[2]) == as_typed(option) else ""
    first = 0 if answer_format == "from-0" else 1
    return options.get(int(number[1]) - first, "") if number else ""


class _Interpretation(NamedTuple):
    """The options that result from reading one answer column in one format."""

    column: str
    format: AnswerFormat
    picked: list[str]


def right_options(
    questions: Sequence[ChoiceQuestion], given: AnswerFormat | None, origin: str
) -> tuple[list[str], list[str]]:
    """The right option of each question, and notes on how they were found."""
    readings = []
    for column in questions[0].answers:
        for answer_format in [given] if given else _FORMATS:
            picked = [_picked_option(one, one.answers[column], answer_format) for one in questions]
            readings.append(_Interpretation(column, answer_format, picked))

    fitting = [reading for reading in readings if all(reading.picked)]
    if not fitting:
        nearest = min(readings, key=lambda reading: reading.picked.count(""))
        raise InputError(f"{origin}: {_mismatch_message(questions, nearest)}")
    for chosen in fitting:
        if all(other.picked == chosen.picked for other in fitting if other.column == chosen.column):
            note = f"Read {quoted(chosen.column)} as {_FORMATS[chosen.format]}."
            return chosen.picked, [note, *_disagreements(questions, chosen, readings)]

    candidates = [reading for reading in fitting if reading.column == fitting[0].column]
    raise InputError(
        f"{origin}: the answers in {quoted(candidates[0].column)} could be "
        f"{' or '.join(_FORMATS[one.format] for one in candidates)}, and no row shows which. "
        f"Add {' or '.join(f'--answer-format {one.format}' for one in candidates)}."
    )


def _mismatch_message(questions: Sequence[ChoiceQuestion], nearest: _Interpretation) -> str:
    name, meaning = quoted(nearest.column), _FORMATS[nearest.format]
    problems = []
    for question, option in zip(questions, nearest.picked, strict=True):
        if not option:
            answer = question.answers[nearest.column]
            problems.append(f"{question.source}: {name} is {quoted(answer) if answer else 'empty'}")
    return (
        f"read as {meaning}, {name} matches no option in {counted(len(problems), 'row')}. "
        f"Correct them, or check --answer-format:{itemised(problems)}"
    )


def _disagreements(
    questions: Sequence[ChoiceQuestion], chosen: _Interpretation, readings: list[_Interpretation]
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
