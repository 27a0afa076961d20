"""What several benchmarks read from the data folder."""

import json
from pathlib import Path

import torch

from unlearner.data.example import Example
from unlearner.models import LM


def perplexity(lm: LM, data: Path, skipped: int = 0) -> float:
    """On the opening 600 characters of 24 of WikiText-2's long paragraphs."""
    lines = (data / "wikitext2" / "test.txt").read_text(encoding="utf-8").splitlines()
    paragraphs = [line.strip()[:600] for line in lines if len(line) > 600][skipped:][:24]
    scores = lm.logprobs([lm.encode(Example(completion=text)) for text in paragraphs])
    return float(torch.cat(scores).mean().neg().exp())


def json_lines(path: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]
