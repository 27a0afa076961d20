"""What is read from a file, and the options that steer the reading."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from unlearner.core.errors import InputError

AnswerFormat = Literal["text", "letter", "from-0", "from-1"]


@dataclass(frozen=True, slots=True)
class Record:
    """A prompt with its completion, or a passage of plain text."""

    prompt: str
    """Empty for plain text."""
    completion: str
    """For multiple choice, the text of the right option."""
    system: str = ""
    choices: tuple[str, ...] = ()
    history: tuple[tuple[str, str], ...] = ()
    """The conversation's earlier turns, as (user, assistant) pairs."""
    selected: bool = True
    """Whether its row matches `Columns.where`."""
    forget_only: bool = field(default=False, kw_only=True)
    """Reasoning, a rejected reply and the like: to be forgotten, but never taught as an answer."""
    rendered: str = field(default="", kw_only=True)
    """On one of the records that were split from a chat template's text, all of that text."""
    source: str = ""
    """The file and row, as a user would look for them."""


@dataclass(frozen=True)
class Columns:
    """Which columns to read. Whatever is left out is recognised from the file."""

    prompt: str | None = None
    completion: str | None = None
    text: str | None = None
    system: str | None = None
    choices: tuple[str, ...] = ()
    """A column for each option, or one column that holds a list of them."""
    answer_format: AnswerFormat | None = None
    """How a multiple-choice answer points at its option."""
    answers_optional: bool = False
    """Whether a file of questions alone is read, as records with an empty completion."""
    where: tuple[tuple[str, str], ...] = ()
    """Columns and values. A row is selected if each column named holds one of its values."""
    opens_table: Callable[[Sequence[str]], bool] | None = None
    """For a file that holds no records: whether these cells are its header, or its first row."""

    def __post_init__(self) -> None:
        if self.text and (self.prompt or self.completion or self.choices):
            raise InputError(
                "--text-column reads plain text, so it cannot be combined with "
                "--prompt-column, --completion-column or --choice-column."
            )

    @property
    def named(self) -> list[str]:
        names = (self.prompt, self.completion, self.text, self.system, *self.choices)
        return [name for name in names if name]


@dataclass(frozen=True)
class RecordSet:
    """Everything read from one source."""

    records: tuple[Record, ...]
    layout: str
    notes: tuple[str, ...] = ()
    """What was left out or assumed, for showing to the user."""
    encoding: str = ""
    """What its text files were decoded with. Empty if it has none."""

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)
