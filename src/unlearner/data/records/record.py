"""What is read from a file, and the options that steer the reading."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from unlearner.core.errors import InputError
from unlearner.core.folding import as_typed
from unlearner.data.records import limits
from unlearner.data.records.wording import counted, itemised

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
    is_data_row: Callable[[Sequence[str]], bool] | None = None
    """For a file whose layout is unknown: whether these cells are data, so it has no header."""
    reads_everything: bool = False
    """For a search, which holds less of each row, and also reads sheets that hold no records."""

    def __post_init__(self) -> None:
        if self.text and (self.prompt or self.completion or self.choices):
            raise InputError(
                "--text-column reads plain text, so it cannot be combined with "
                "--prompt-column, --completion-column or --choice-column."
            )

    @property
    def size_factor(self) -> int:
        """By how much the limits on bytes, rows and cells are raised."""
        return limits.SEARCH_SIZE_FACTOR if self.reads_everything else 1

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


def check_disjoint(
    forget: Iterable[Record], retain: Iterable[Record], both: str = "forgotten and kept"
) -> None:
    """Raise `InputError` naming the rows in both sets, whatever their case and spacing."""
    retained: dict[tuple[str, ...], str] = {}
    for record in retain:
        retained.setdefault(identity(record), record.source)
    shared = [
        f"{record.source} is the same as {source}"
        for record in forget
        if (source := retained.get(identity(record))) is not None
    ]
    if shared:
        raise InputError(
            f"{counted(len(shared), 'record')} would be both {both}. "
            f"Remove each from one side:{itemised(shared)}"
        )


def identity(record: Record) -> tuple[str, ...]:
    # "Yes" after "Are you sure?" is another record in another conversation or set of options.
    earlier = [text for turn in record.history for text in turn]
    context = (*map(as_typed, earlier), *sorted(map(as_typed, record.choices)))
    return (as_typed(record.prompt), as_typed(record.completion), *context)
