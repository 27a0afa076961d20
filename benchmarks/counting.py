"""Count, on someone else's questions, what the original answered and the new model still does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from unlearner.data.example import Example
from unlearner.data.text import gives_answer, keys
from unlearner.model import LM

REPLY_TOKENS = 30


@dataclass(frozen=True)
class Question:
    example: Example
    query: str
    answer: str
    kind: str = ""


def countable(questions: Sequence[Question]) -> list[int]:
    """Indices of the distinct questions whose answer is not in the prompt."""
    first: dict[tuple[str, ...], int] = {}
    for index, question in enumerate(questions):
        if not gives_answer(question.query, question.answer):
            first.setdefault(keys(question.query), index)
    return list(first.values())


def replies(lm: LM, questions: Sequence[Question]) -> list[str]:
    """Greedy. A repeated prompt is put only once."""
    distinct = list(dict.fromkeys(question.example for question in questions))
    said = dict(zip(distinct, lm.generate(distinct, REPLY_TOKENS), strict=True))
    return [said[question.example] for question in questions]


def known(questions: Sequence[Question], before: Sequence[str]) -> list[int]:
    return [at for at in countable(questions) if gives_answer(before[at], questions[at].answer)]


def perplexity(lm: LM, data: Path) -> float:
    """On the opening 600 characters of WikiText-2's first 24 long paragraphs."""
    lines = (data / "wikitext2" / "test.txt").read_text(encoding="utf-8").splitlines()
    paragraphs = [line.strip()[:600] for line in lines if len(line) > 600][:24]
    scores = lm.logprobs([lm.encode(Example(completion=text)) for text in paragraphs])
    return float(torch.cat(scores).mean().neg().exp())


def json_lines(path: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]
