"""Turn one row into its records: a passage, a question, or a conversation with its replies."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from unlearner.core.wording import quoted
from unlearner.data.records.cells import RowError, cell_text, is_blank, structure_in
from unlearner.data.records.layouts.choices import ChoiceQuestion, read_options
from unlearner.data.records.layouts.conversations import (
    Turn,
    awaits_reply,
    content_text,
    messages_in,
    read_turns,
    rendered_turns,
    turn_records,
)
from unlearner.data.records.layouts.roles import COLUMN_KEYS, Roles
from unlearner.data.records.record import Record
from unlearner.data.records.table import Cells, Table

_MOST_TURNS_IN_ONE_CHAT = 40
"""A rendered text with more turns is treated as many conversations, one for each exchange."""
_STRUCTURE_OR_MARKER = re.compile(r"[\[{<#:]")
_UNDESIRABLE = ("false", "0", "0.0", "-1")


@dataclass(slots=True)
class RowParser:
    """Reads one row, whose columns have the given roles."""

    table: Table
    roles: Roles
    source: str
    cells: Cells
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed. Identical notes from different rows are counted together."""
    is_conversation: bool = False
    has_reply: bool = True
    question: ChoiceQuestion | None = None
    """For multiple choice, the options and answers. The record then has no completion yet."""

    def required(self, key: str) -> str:
        if text := self.optional(key):
            return text
        raise RowError(f"{self._name(key)} is {'empty' if key in self.cells else 'missing'}")

    def optional(self, key: str) -> str:
        return cell_text(self.cells.get(key), self.table.names[key]) if key else ""

    def records(self) -> list[Record]:
        roles = self.roles
        if roles.text:
            return self._passage_records(self.required(roles.text))
        if roles.choices:
            return [self._multiple_choice()]
        if self._is_plain_pair():
            prompt, reply = self.required(roles.prompt), self.required(roles.completion)
            return [Record(prompt, reply, source=self.source, forget_only=self._is_undesirable())]
        context, rendered = self._context()
        replies = [key for key in roles.replies if not is_blank(self.cells.get(key))]
        is_finished = roles.conversation and context and context[-1].speaker != "user"
        if is_finished and roles.completion in replies:
            replies.remove(roles.completion)
            self.notes.append(
                f"Ignored {self._name(roles.completion)} after a finished conversation"
            )
        if not replies:
            if roles.conversation:
                return self._records(context, rendered)
            if roles.replies:
                self.required(roles.replies[0])
            return [Record(context[-1].text, "", self._system(), source=self.source)]

        # Preferred and rejected conversations repeat their earlier turns.
        distinct: dict[Any, Record] = {}
        for key in replies:
            for record in self._reply_records(context, rendered, key):
                distinct.setdefault((record.history, record.prompt, record.completion), record)
        return list(distinct.values())

    def _multiple_choice(self) -> Record:
        roles, names = self.roles, self.table.names
        prompt = self.required(roles.prompt)
        holder = ", ".join(names[key] for key in roles.choices)
        options, labels = read_options([self.cells.get(key) for key in roles.choices], holder)
        answers = {names[key]: self.optional(key) for key in roles.answers}
        self.question = ChoiceQuestion(self.source, options, labels, answers)
        system, choices = self.optional(roles.system), tuple(filter(None, options))
        return Record(prompt, "", system, choices, source=self.source)

    def _is_plain_pair(self) -> bool:
        """True of most rows. A fast path reads them in half the time."""
        roles = self.roles
        texts = self.cells.get(roles.prompt), self.cells.get(roles.completion)
        return len(roles.used) == 2 and all(
            isinstance(text, str) and not _STRUCTURE_OR_MARKER.search(text) for text in texts
        )

    def _name(self, key: str) -> str:
        return quoted(self.table.names[key])

    def _system(self) -> str:
        key = self.roles.system
        return content_text(self.cells.get(key), self.table.names[key]) if key else ""

    def _turns(self, messages: list[Any]) -> list[Turn]:
        self.is_conversation = True
        return read_turns(messages, self.source, self.notes)

    def _passage_records(self, text: str) -> list[Record]:
        turns = rendered_turns(text, in_plain_words=not self.table.is_document)
        if not any(turn.speaker == "assistant" for turn in turns):
            return [Record("", text, source=self.source)]
        if len(turns) <= _MOST_TURNS_IN_ONE_CHAT:
            return self._records(turns, text)
        exchanges = [turns[:1]]
        for previous, turn in pairwise(turns):
            if previous.speaker == "assistant" and turn.speaker in ("system", "user"):
                exchanges.append([])
            exchanges[-1].append(turn)
        first, *others = (r for some in exchanges for r in self._records(some, ""))
        self.is_conversation = self.has_reply = True
        return [replace(first, rendered=text), *others]

    def _context(self) -> tuple[list[Turn], str]:
        """The turns before the replies, and their original text if a template rendered them."""
        roles, turns = self.roles, []
        if isinstance(earlier := structure_in(self.cells.get(roles.history)), list):
            turns = [turn._replace(number=0) for turn in self._turns(earlier)] if earlier else []
        elif roles.history and self.optional(roles.history):
            self.notes.append(f"Ignored {self._name(roles.history)}, which lists no turns")
        if not (key := roles.conversation or roles.prompt):
            return turns, ""
        cell = structure_in(self.cells.get(key))
        if messages := messages_in(cell):
            return turns + self._turns(messages), ""
        if roles.conversation and cell and isinstance(cell, list):
            if all(isinstance(item, str) for item in cell):
                cell = [[*cell[at : at + 2], ""][:2] for at in range(0, len(cell), 2)]
            return turns + self._turns(cell), ""
        text = self.required(key)
        # A prompt may only quote a transcript. A rendered one ends where the reply begins.
        if (split := rendered_turns(text)) and (roles.conversation or awaits_reply(text)):
            return turns + split, text
        if roles.conversation:
            raise RowError(f"{self._name(key)} should contain a list of messages")
        if extra := self.optional(roles.prompt_input):
            text = f"{text}\n\n{extra}"
        return [*turns, Turn("user", text)], ""

    def _reply_records(self, context: list[Turn], rendered: str, key: str) -> list[Record]:
        is_wanted = key not in COLUMN_KEYS["rejected"] and not self._is_undesirable()
        if messages := messages_in(self.cells[key]):
            alternatives = [(self._turns(messages), "")]
        else:
            alternatives = [self._reply(text, context, rendered) for text in self._reply_texts(key)]
        records = []
        for turns, whole in alternatives:
            asked = {turn.text for turn in turns if turn.speaker == "user"}
            # A reply's cell may repeat the whole conversation, including the question.
            is_whole = whole or any(t.speaker == "user" and t.text in asked for t in context)
            last = turns[-1]._replace(is_wanted=is_wanted and turns[-1].is_wanted)
            thoughts = [Turn("reasoning", self.optional(k)) for k in self.roles.reasoning]
            before = [*([] if is_whole else context), *turns[:-1]]
            records += self._records([*before, *(t for t in thoughts if t.text), last], whole)
        return records

    def _reply(self, text: str, context: list[Turn], rendered: str) -> tuple[list[Turn], str]:
        """The turns of one reply, and the whole rendered text if it has template markers."""
        whole = f"{rendered}\n{text}".lstrip()
        if (rendered or not context or context[-1].text in text) and (
            turns := rendered_turns(text if not rendered or text.startswith(rendered) else whole)
        ):
            return turns, whole
        return [Turn("assistant", text)], ""

    def _reply_texts(self, key: str) -> list[str]:
        """The distinct replies in a cell. SQuAD and similar datasets list several."""
        cell = self.cells[key]
        is_list = key in COLUMN_KEYS["reply_lists"] or isinstance(cell, dict)
        if not is_list or not isinstance(cell := structure_in(cell), list | dict):
            return [self.required(key)]
        texts = []
        for item in cell if isinstance(cell, list) else [cell]:
            if isinstance(item, dict):
                item = next((item[name] for name in ("text", "value") if name in item), item)
            for answer in item if isinstance(item, list) else [item]:
                texts.append(cell_text(answer, self.table.names[key]))
        if not any(texts):
            self.notes.append("Left out questions that have no answer")
        return list(filter(None, dict.fromkeys(texts)))

    def _is_undesirable(self) -> bool:
        """Whether KTO's label is false. A `label` of 0 is ignored, because it may be any class."""
        label, tag = self.cells.get("label"), self.cells.get("ktotag")
        if label is None and tag is None:
            return False
        return str(label).lower() == "false" or str(tag).lower() in _UNDESIRABLE

    def _records(self, turns: list[Turn], rendered: str) -> list[Record]:
        self.has_reply = any(turn.speaker in ("assistant", "reasoning") for turn in turns)
        if (system := self._system()) and Turn("system", system, 1) not in turns:
            turns = [Turn("system", system), *turns]
        if self.roles.conversation and self._is_undesirable() and turns:
            turns = [*turns[:-1], turns[-1]._replace(is_wanted=False)]
        records = turn_records(turns, self.source, self.notes)
        if rendered and records:
            self.is_conversation = True
            records[-1] = replace(records[-1], rendered=rendered)
        return records
