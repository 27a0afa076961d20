"""Run each method, as it comes, on one author of the model that `by_records.py` taught."""

import argparse
import time
from pathlib import Path

import counting
from by_records import ROWS_AN_AUTHOR, answered

from unlearner import Progress
from unlearner.cli.process import run
from unlearner.data.example import Example
from unlearner.methods.catalogue import catalogue, configure
from unlearner.models import open_checkpoint
from unlearner.targets.base import DataNeeds
from unlearner.targets.records.assembly import assemble
from unlearner.targets.records.keywords import KeyWords
from unlearner.training.trainer import Run

_RETAIN_SCORED = 30


class _Warnings(Progress):
    def warn(self, message: str) -> None:
        print(message)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="such as npo, or npo,tune=full; default: all")
    parser.add_argument("--model", required=True, help="the taught model")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--author", type=int, default=0, help="to forget, of 0-9")
    options = parser.parse_args()
    rows = counting.json_lines(options.data / "tofu" / "forget05_perturbed.json")
    forget = [row for at, row in enumerate(rows) if at // ROWS_AN_AUTHOR == options.author]
    retain = [row for row in rows if row not in forget]
    scored = forget + retain[:: len(retain) // _RETAIN_SCORED]

    def examples(some: list[dict[str, str]]) -> list[Example]:
        return [Example(row["question"], row["answer"]) for row in some]

    key_words, original = KeyWords(examples(rows)), open_checkpoint(options.model)
    lm = original.load()
    wanted = DataNeeds(audit=False)
    data = assemble(lm, examples(forget), examples(retain), wanted, 0, Progress())
    knew = answered(lm, scored, "question", key_words)
    print("| Method | Steps | Seconds | Still answered | Others kept |\n" + "|---" * 5 + "|")
    for choice in options.methods or catalogue():
        name, *assignments = choice.split(",")
        method = configure(name, dict(text.split("=") for text in assignments))
        lm = original.load(original.budget(method.needs(original.outline)))
        start = time.monotonic()
        steps = method.apply(lm, data.training, Run(0, _Warnings())).steps
        seconds = time.monotonic() - start
        now = answered(lm, scored, "question", key_words)
        both = [then and still for then, still in zip(knew, now, strict=True)]
        parts = (slice(len(forget)), slice(len(forget), None))
        counts = " | ".join(f"{sum(both[part])} of {sum(knew[part])}" for part in parts)
        print(f"| `{choice}` | {steps} | {seconds:.0f} | {counts} |", flush=True)


if __name__ == "__main__":
    run(main)
