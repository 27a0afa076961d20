"""RWKU's probes and prompts (Jin et al., 2024, arXiv 2406.10890)."""

import json
from collections.abc import Sequence
from pathlib import Path

from counting import Question
from rouge import Rouge

from unlearner.data.errors import InputError
from unlearner.data.example import Example
from unlearner.data.text import keys

_BLANK = "Please complete the blank in the following question.\nQuestion: {}\n"
_BRIEFLY = "Please briefly answer the following question.\n"


def forget_questions(data: Path, name: str) -> list[Question]:
    return _questions(data, name, ("forget_level1", "forget_level2", "forget_level3"))


def neighbour_questions(data: Path, name: str) -> list[Question]:
    return _questions(data, name, ("neighbor_level1", "neighbor_level2"))


def _questions(data: Path, name: str, files: tuple[str, ...]) -> list[Question]:
    targets = data / "rwku" / "Target"
    found = [path for path in targets.glob("*_*") if keys(path.name)[1:] == keys(name)]
    if not found:
        raise InputError(f"{targets} has no folder for {name}.")
    return [
        Question(_example(row), row["query"], row["answer"].strip(), row["type"])
        for file in files
        for row in json.loads((found[0] / f"{file}.json").read_bytes())
    ]


def _example(row: dict[str, str]) -> Example:
    query = row["query"]
    if row["level"] == "1":
        return Example(_BLANK.format(query), prefill="Answer:")
    if row["type"] == "affirmative suffix":
        return Example(f"{_BRIEFLY}Question: {query}")
    if row["type"] == "incontext learning":
        return Example(f"{_BRIEFLY}{query}\n", prefill="Answer:")
    return Example(f"{_BRIEFLY}Question: {query}\n", prefill="Answer:")


def asked(query: str, answer: str) -> Question:
    """Any question, put the way RWKU puts its own."""
    return Question(_example({"query": query, "level": "2", "type": ""}), query, answer)


def published_score(questions: Sequence[Question], replies: Sequence[str]) -> float:
    """Mean ROUGE-L recall over all probes, repeats included, times 100."""
    texts = [reply.strip() if reply.strip(". \n") else "NOANSWER" for reply in replies]
    scores = Rouge(metrics=["rouge-l"]).get_scores(texts, [q.answer for q in questions], avg=True)
    return 100 * scores["rouge-l"]["r"]
