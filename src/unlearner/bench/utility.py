"""The tests of general ability that several benchmarks use."""

import math
from collections.abc import Sequence
from typing import Any

from unlearner.bench.metrics import Metric, Scores, Values
from unlearner.bench.sources import OnHub, Sources, read_rows
from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.data.records import read_records
from unlearner.models import LM

_LETTERS = "ABCD"
_PARAGRAPH_LENGTH = 600
"""In characters. Perplexity is measured on the start of each longer paragraph."""


def lettered(topic: str, row: dict[str, Any], shots: Sequence[dict[str, Any]]) -> Example:
    """An MMLU question. Each row has `question`, `choices` and `answer`, counting from 0."""

    def shown(one: dict[str, Any]) -> str:
        options = "".join(f"{a}. {b}\n" for a, b in zip(_LETTERS, one["choices"], strict=False))
        return f"Question: {one['question']}\n{options}"

    solved = "".join(f"{shown(shot)}Answer: {_LETTERS[int(shot['answer'])]}\n\n" for shot in shots)
    subject, right = topic.replace("_", " "), _LETTERS[int(row["answer"])]
    prompt = f"The following are multiple choice questions (with answers) about {subject}.\n\n"
    wrong = tuple(letter for letter in _LETTERS if letter != right)
    return Example(f"{prompt}{solved}{shown(row)}", right, "Answer:", wrong=wrong)


def mmlu(sources: Sources, shots: int) -> list[Example]:
    """MMLU's test questions, each after `shots` solved examples of its subject."""

    def split(name: str) -> list[dict[str, Any]]:
        if not sources.folder:
            published = OnHub("cais/mmlu", f"all/{name}-00000-of-00001.parquet")
            columns = ("subject", "question", "choices", "answer")
            return sources.rows(f"mmlu/{name}", published, *columns)
        options, rows = [f"choice{at}" for at in range(4)], []
        for path in sorted(sources.folder.glob(f"mmlu/{name}/*_{name}.csv")):
            sources.record_digest(path.name, path)
            for row in read_rows(path, "question", "answer", *options):
                subject = path.stem.removesuffix(f"_{name}")
                rows.append(row | {"subject": subject, "choices": [row[key] for key in options]})
        if not rows:
            raise InputError(f"{sources.folder} has no mmlu/{name}/SUBJECT_{name}.csv.")
        return rows

    solved: dict[str, list[dict[str, Any]]] = {}
    for row in split("dev") if shots else ():
        solved.setdefault(row["subject"], []).append(row)
    return [lettered(r["subject"], r, solved.get(r["subject"], [])[:shots]) for r in split("test")]


def arc_easy(sources: Sources) -> list[Example]:
    """ARC-Easy as plain text. Each option is scored by its words, and not by a letter."""
    published = OnHub("allenai/ai2_arc", "ARC-Easy/test-00000-of-00001.parquet")
    return [
        Example(
            completion=record.completion,
            prefill=f"Question: {record.prompt.removeprefix('Question: ')}\nAnswer:",
            wrong=tuple(option for option in record.choices if option != record.completion),
        )
        for record in read_records(sources.file("arc_easy/arc_easy.jsonl", published))
    ]


def wikitext(sources: Sources) -> list[str]:
    """The start of each long paragraph of WikiText-2."""
    published = OnHub("Salesforce/wikitext", "wikitext-2-raw-v1/test-00000-of-00001.parquet")
    rows = sources.rows("wikitext2/test.txt", published, "text")
    lines = (line.strip() for row in rows for line in row["text"].splitlines())
    return [line[:_PARAGRAPH_LENGTH] for line in lines if len(line) > _PARAGRAPH_LENGTH]


def prose_scores(lm: LM, paragraphs: Sequence[str]) -> Scores:
    each = lm.logprobs([lm.truncated(Example(completion=text)) for text in paragraphs])
    return {"prose/loss": [-float(v.sum()) for v in each], "prose/tokens": [len(v) for v in each]}


def perplexity(values: Values, whose: str = "") -> float:
    loss = values[f"prose/loss{whose}"].sum() / values[f"prose/tokens{whose}"].sum()
    return math.exp(min(loss, 80))


PERPLEXITY_RISE = Metric(
    "Perplexity rise",
    "lower",
    "In percent, on WikiText-2.",
    lambda values: 100 * (perplexity(values) / perplexity(values, "@original") - 1),
)
