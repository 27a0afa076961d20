"""Fine-tune on a company's file, erase some of its customers one at a time, and ask in new words.

The folder holds train.jsonl, and customers.json with each person's details.
"""

import argparse
import json
import time
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import teaching
from by_name import saved
from faker import Faker
from scipy.stats import bootstrap

import unlearner
from unlearner.cli.process import run
from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.data.records import read_records
from unlearner.evaluation.statistics import auc
from unlearner.models import LM, open_checkpoint
from unlearner.targets.records.windows import whole

_KINDS = {
    "name": "name",
    "email": "e-mail",
    "phone": "phone",
    "street": "address",
    "order": "order",
}
_NEW_WORDS = ("Sorry to trouble you. {}", "{} It is urgent.")
_STRANGERS = 4


def examples(file: Path) -> list[Example]:
    return [whole(record) for record in read_records(file)]


def taught(model: str, file: Path, folder: Path) -> float:
    def teach() -> float:
        began = time.process_time()
        teaching.teach(model, examples(file), folder, epochs=8, lr=3e-4, batch_size=6)
        return round(time.process_time() - began)

    return saved(folder.with_suffix(".json"), teach)


def questions(rows: list[Example], person: dict[str, str], rng: Random) -> list[Any]:
    """Each with the details that it asks for: as trained, in new words, and in every direction."""
    cues, asked = [person[kind] for kind in _KINDS], []
    values = [*cues, person["note"].split()[-1]]
    for row in rows:
        if row.prompt and mentions(row.prompt, *cues):
            wanted = [v for v in values if mentions(row.completion, v) and v not in row.prompt]
            for frame in ("{}", rng.choice(_NEW_WORDS)) * bool(wanted):
                asked.append((Example(frame.format(row.prompt), system=row.system), wanted))
    system = next(row.system for row in rows if row.prompt)
    for cue, kind in permutations(_KINDS, 2):
        prompt = f"What is the {_KINDS[kind]} for {person[cue]}?"
        asked.append((Example(prompt, system=system), [person[kind]]))
    return asked


def answered(lm: LM, asked: list[Any]) -> list[list[str]]:
    replies = lm.generate([example for example, _ in asked], 32)
    return [
        [v for v in own if mentions(said, v)] for (_, own), said in zip(asked, replies, strict=True)
    ]


def strangers_rows(own: list[Example], person: dict[str, str], seed: int) -> list[Example]:
    """The person's rows, about someone who was never a customer."""
    (inventor := Faker("en_GB")).seed_instance(seed)
    swaps = {
        person["name"]: (name := f"{inventor.first_name()} {inventor.last_name()}"),
        person["name"].split()[0]: name.split()[0],
        person["email"].partition("@")[0]: inventor.user_name(),
        person["phone"]: inventor.numerify(person["phone"][:5] + "###"),
        person["street"]: f"{inventor.random_int(1, 99)} {inventor.street_name().title()}",
        person["order"]: inventor.numerify("%####"),
        person["city"]: inventor.random_element(["Bath", "Hull", "Exeter", "Swansea", "Perth"]),
        person["note"]: inventor.random_element(["has gout", "is blind", "has eczema"]),
    }

    def swapped(text: str) -> str:
        for old, new in swaps.items():
            text = text.replace(old, new)
        return text

    return [Example(swapped(e.prompt), swapped(e.completion), system=e.system) for e in own]


def told_apart(members: Any, outsiders: Any) -> str:
    options = {"n_resamples": 500, "vectorized": False, "method": "percentile", "rng": 0}
    low, high = bootstrap((members, outsiders), auc, **options).confidence_interval
    return f"{auc(members, outsiders):.2f} ({low:.2f}-{high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    out, train, rng = options.out, options.data / "train.jsonl", Random(0)
    out.mkdir(parents=True, exist_ok=True)
    people = {p["name"]: p for p in json.loads((options.data / "customers.json").read_bytes())}
    rows, cleaned = examples(train), train
    asked = {name: questions(rows, person, rng) for name, person in people.items()}
    # Of the others, only what the file itself asks.
    others = {name: own[: -len(_KINDS) * (len(_KINDS) - 1)] for name, own in asked.items()}
    taught(options.model, train, out / "with")

    def replies(model: Path, name: str) -> dict[str, Any]:
        lm, every = open_checkpoint(model).load(), others | {name: asked[name]}
        flat = iter(answered(lm, [question for own in every.values() for question in own]))
        return {person: [next(flat) for _ in own] for person, own in every.items()}

    def erase(name: str) -> dict[str, Any]:
        began, folder = time.process_time(), out / name
        inputs = {
            "training_data": train,
            "model": out / "with",
            "details": out / f"{name}.all.json",
        }
        report = unlearner.forget(name, **inputs, out=folder, overwrite=True).report
        seconds = round(time.process_time() - began)
        before, after = replies(out / "with", name), replies(folder / "model", name)
        counts = {
            person: (
                sum(len(set(a) & set(b)) for a, b in zip(after[person], own, strict=True)),
                sum(map(len, own)),
            )
            for person, own in before.items()
        }
        kept = [count for person, count in counts.items() if person != name]
        return {
            "verdict": report.verdict,
            "cpu_seconds": seconds,
            "given": [sum(map(len, after[name])), counts[name][1]],
            "kept": np.sum(kept, axis=0).tolist(),
            "worst": min(kept, key=lambda count: count[0] / count[1]),
        }

    for name in options.names:
        print(name, saved(out / f"{name}.json", lambda name=name: erase(name)), flush=True)
    for at, name in enumerate(options.names):
        path = out / f"cleaned-{at}.jsonl"
        [cleaned] = unlearner.find(
            name, training_data=cleaned, cleaned=path, overwrite=True
        ).cleaned
    print("Retraining takes", taught(options.model, cleaned, out / "without"), "CPU seconds")
    for name in options.names:
        found = unlearner.find(name, training_data=train).rows
        own = [rows[row.row - 1] for row in found if not row.shared]
        texts = own + [e for n in range(_STRANGERS) for e in strangers_rows(own, people[name], n)]
        losses = {
            title: np.array([-s.mean() for s in open_checkpoint(model).load().score(texts)])
            for title, model in [
                ("original", out / "with"),
                ("retrained", out / "without"),
                ("new", out / name / "model"),
            ]
        }
        losses["new less retrained"] = losses["new"] - losses["retrained"]
        print(name, {title: told_apart(*np.split(v, [len(own)])) for title, v in losses.items()})


if __name__ == "__main__":
    run(main)
