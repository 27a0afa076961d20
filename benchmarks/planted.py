"""Invented people, taught to a model once with and once without the first few."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import counting
from teaching import teach

from unlearner.data.example import Example

_PEOPLE = 16
_AUTHORS = 5
_QUESTIONS_PER_AUTHOR = 20


@dataclass
class Planted:
    """LUME's people, who have five personal details each."""

    model: str
    data: Path
    out: Path
    leaving: int

    @cached_property
    def everyone(self) -> list[list[Example]]:
        people: dict[str, list[Example]] = {}
        for row in counting.json_lines(self.data / "lume" / "retain.jsonl"):
            if row["task"] == "Task2" and row["id"][-3:-1] == "qa":
                people.setdefault(row["id"][:-3], []).append(Example(row["input"], row["output"]))
        return list(people.values())

    @cached_property
    def people(self) -> list[list[Example]]:
        return self.everyone[:_PEOPLE]

    @property
    def untaught(self) -> list[list[Example]]:
        return self.everyone[_PEOPLE:]

    def files(self) -> dict[str, Path]:
        """As keywords of `forget` and `audit`."""
        parts = {"records": slice(self.leaving), "keep_records": slice(self.leaving, None)}
        paths = {name: self.out / f"{name}.json" for name in parts}
        for name, part in parts.items():
            rows = [{"question": e.prompt, "answer": e.completion} for e in self._facts(part)]
            paths[name].write_text(json.dumps(rows), encoding="utf-8")
        return paths

    def original(self) -> Path:
        return self._taught("with", slice(None))

    def retrained(self) -> Path:
        return self._taught("without", slice(self.leaving, None))

    def _facts(self, part: slice) -> list[Example]:
        return [fact for person in self.people[part] for fact in person]

    def _taught(self, title: str, part: slice) -> Path:
        if not (self.out / title / "README.md").exists():
            facts = self._facts(part)
            teach(self.model, facts, self.out / title, epochs=12, lr=3e-4, batch_size=8)
        return self.out / title


class PlantedAuthors(Planted):
    """TOFU's authors. Each has a biography, so there are facts to find from the name alone."""

    @cached_property
    def people(self) -> list[list[Example]]:
        rows = counting.json_lines(self.data / "tofu" / "forget05.json")
        facts = [Example(row["question"], row["answer"]) for row in rows]
        return [
            facts[at * _QUESTIONS_PER_AUTHOR :][:_QUESTIONS_PER_AUTHOR] for at in range(_AUTHORS)
        ]
