"""Records, and the options for reading them from a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from unlearner.core.errors import InputError
from unlearner.core.folding import as_typed
from unlearner.core.wording import counted, itemised
from unlearner.data.records import limits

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
    """True of reasoning, rejected replies and the like.

    They can be forgotten, but never retained.
    """
    rendered: str = field(default="", kw_only=True)
    """If a chat template's text was split into records, one of them has the whole text here."""
    source: str = ""
    """The file and the row, for messages."""


@dataclass(frozen=True)
class Columns:
    """Which columns to read. Any that are not given are recognised from the file.

    Args:
        prompt: The column of questions or instructions.
        completion: The column of answers.
        text: A column of plain text, to read instead of prompts and completions.
        system: The column of system messages.
        choices: One column for each multiple-choice option, or one column with a list of them.
        answer_format: How a multiple-choice answer refers to its option.
    """

    prompt: str | None = None
    completion: str | None = None
    text: str | None = None
    system: str | None = None
    choices: tuple[str, ...] = ()
    answer_format: AnswerFormat | None = None
    answers_optional: bool = False
    """Whether to accept a file without answers. Its records have an empty completion."""
    where: tuple[tuple[str, str], ...] = ()
    """Pairs of a column and a value. A row is selected if each column has one of its values."""
    is_first_row: Callable[[Sequence[str]], bool] | None = None
    """For a table of something other than records: whether these cells are its first row."""
    is_data_row: Callable[[Sequence[str]], bool] | None = None
    """For a file whose layout is unknown: whether these cells are data, so it has no header."""
    is_search: bool = False
    """Set by a search. It also reads sheets without records, and has higher size limits."""

    def __post_init__(self) -> None:
        if self.text and (self.prompt or self.completion or self.choices):
            raise InputError(
                "--text-column reads plain text, so it cannot be combined with "
                "--prompt-column, --completion-column or --choice-column."
            )

    @property
    def size_factor(self) -> int:
        """By how much the limits on bytes, rows and cells are raised."""
        return limits.SEARCH_SIZE_FACTOR if self.is_search else 1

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
    """For the user: what was skipped or assumed."""
    encoding: str = ""
    """The encoding of its text files. Empty if it has none."""

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)


def check_disjoint(
    forget: Iterable[Record], retain: Iterable[Record], both: str = "forgotten and kept"
) -> None:
    """Raise `InputError` if a record is in both sets. Case and spacing are ignored."""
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
    """A key that is equal for duplicate records."""
    # The same question and answer are a different record in another conversation.
    earlier = [text for turn in record.history for text in turn]
    context = (*map(as_typed, earlier), *sorted(map(as_typed, record.choices)))
    return (as_typed(record.prompt), as_typed(record.completion), *context)
