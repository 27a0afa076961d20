"""Write the seeded weights' digests and the reports of many runs on tiny models.

Run it before and after a change that should alter no result, and compare the two folders.
"""

import argparse
import csv
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import rudeness
import tiny

import unlearner

_METHODS = ("default", "npo", "rmu", "duet", "dpo", "dual-strategy", "sugd", "pdu", "icu", "repe")
_VARYING = {"created", "seconds", "request_digest", "versions"}


def steady(value: Any) -> Any:
    """Without times, last digits, and the order of the questions."""
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items() if key not in _VARYING | {"fact"}}
    if isinstance(value, list):
        items = list(map(steady, value))
        return sorted(items, key=json.dumps) if all(isinstance(i, dict) for i in items) else items
    return round(value, 4) if isinstance(value, float) else value


def table(path: Path, header: tuple[str, ...], rows: list[Any]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def runs(inputs: Path) -> dict[str, dict[str, Any]]:
    if not inputs.exists():
        inputs.mkdir(parents=True)
        tiny.save(inputs / "model", tiny.taught())
        tiny.save(inputs / "rude", rudeness.model(), template=None)
        tiny.save(inputs / "embedder", tiny.reader("BertModel"))
    pairs, sizes = ("question", "answer"), {"epochs": 1, "batch_size": 16}
    records = {
        "records": table(inputs / "forget.csv", pairs, tiny.RECORDS[:8]),
        "keep_records": table(inputs / "retain.csv", pairs, tiny.RECORDS[8:20]),
    }
    exam = [(q, a, "Oslo.", "Lima.", "A") for q, a in tiny.RECORDS]
    options = {"records": table(inputs / "exam.csv", ("question", *"ABC", "answer"), exam)}
    rude = rudeness.write(inputs / "rude.tsv")
    behavior = {"behavior": "rudeness", "examples": rude, "embedder": str(inputs / "embedder")}
    holdout = table(inputs / "holdout.csv", pairs, tiny.RECORDS[20:])
    return {
        **{name: {**records, "method": name, "settings": sizes} for name in _METHODS[:-2]},
        **{name: {**records, "method": name} for name in _METHODS[-2:]},
        "name": {"names": "Orla Finch", "settings": sizes},
        "options": {**options, "settings": sizes},
        "behavior": {**behavior, "settings": sizes, "model": inputs / "rude"},
        "audit-quick": records,
        "audit-full": {**records, "depth": "full"},
        "audit-holdout": {**records, "depth": "full", "holdout": holdout, "probes": holdout},
        "audit-name": {"names": "Orla Finch", "depth": "full", "probes": records["records"]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="The same folder both times")
    parser.add_argument("pins", type=Path, help="A new folder each time")
    work, pins = vars(parser.parse_args()).values()
    pins.mkdir(parents=True, exist_ok=True)
    original = work / "inputs" / "model"
    for name, options in runs(work / "inputs").items():
        common = {"out": work / name, "overwrite": True, **options}
        if name.startswith("audit"):
            result = unlearner.audit(model=work / "npo" / "model", original=original, **common)
        else:
            result = unlearner.forget(**{"model": original} | common)
        weights = [
            hashlib.sha256(p.read_bytes()).hexdigest() for p in result.out.rglob("*.safetensors")
        ]
        pin = {"weights": weights, **steady(result.report.model_dump(mode="json"))}
        (pins / f"{name}.json").write_text(json.dumps(pin, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
