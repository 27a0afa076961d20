"""Time each command that needs no language model, and its Python call, start-up included.

Each figure is the CPU time of a new process. `memory add` and `memory search` are not timed,
because they load a sentence model. `memory_stress.py` times the search itself.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from faker import Faker
from memory_stress import embed

import unlearner
from unlearner.data.example import Example
from unlearner.memory import Draft, Memory
from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger, StoredProbes
from unlearner.output.signing import public_part, write_receipt
from unlearner.report import read_report, write_report
from unlearner.report.schema import Fingerprint

_SAMPLE_REPORT = Path(__file__).parents[1] / "tests" / "released" / "format_2"
_PERSON = "Marit Quillfeather"
_ROWS_PER_CUSTOMER = 5


@dataclass(frozen=True)
class Size:
    rows: int
    requests: int
    memories: int
    probes: int
    model_megabytes: int

    def __str__(self) -> str:
        return (
            f"{self.rows:,} training rows, {self.requests} requests in the ledger, "
            f"{self.memories:,} memories, a report with {self.probes:,} probes, "
            f"and {self.model_megabytes:,} MB of weights"
        )


SMALL = Size(rows=200, requests=2, memories=100, probes=50, model_megabytes=1)
LARGE = Size(rows=10_000, requests=20, memories=20_000, probes=5_000, model_megabytes=1_000)


@dataclass(frozen=True)
class Case:
    """A command, and the same job in Python. Both run in a new copy of the inputs."""

    title: str
    arguments: list[str]
    call: str = ""


def _in_store(call: str) -> str:
    return f"from unlearner.memory import Memory; Memory('memory.db').{call}"


_FIND = ["find", _PERSON, "--training-data", "../train.jsonl"]
_FIND_CALL = f"unlearner.find({_PERSON!r}, training_data='../train.jsonl'"
_LEDGER, _MEMORY = ["ledger", "--db", "ledger"], ["memory", "--db", "memory.db"]
CASES = [
    Case("--help", ["--help"]),
    Case("methods", ["methods"]),
    Case("check", ["check", "../train.jsonl"]),
    Case("find", _FIND, f"{_FIND_CALL})"),
    Case(
        "find --cleaned --ledger",
        [*_FIND, "--cleaned", "clean.jsonl", "--ledger", "ledger"],
        f"{_FIND_CALL}, cleaned='clean.jsonl', ledger='ledger')",
    ),
    Case("ledger list", [*_LEDGER, "list"]),
    Case(
        "ledger filter",
        [*_LEDGER, "filter", "../train.jsonl", "--cleaned", "clean.jsonl"],
        "unlearner.filter_by_ledger('ledger', '../train.jsonl', cleaned='clean.jsonl')",
    ),
    Case(
        "ledger delete-probes",
        [*_LEDGER, "delete-probes", "--request", "1"],
        "unlearner.delete_probes('ledger', request=1)",
    ),
    Case(
        "verify --key",
        ["verify", "../run", "--key", "../key.pub"],
        "unlearner.verify('../run', key='../key.pub')",
    ),
    Case("redact", ["redact", "../run", "--out", "sent"], "unlearner.redact('../run', 'sent')"),
    Case(
        "memory forget",
        [*_MEMORY, "forget", "--subject", _PERSON],
        _in_store(f"forget(subject={_PERSON!r})"),
    ),
    Case("memory verify", [*_MEMORY, "verify"], _in_store("verify()")),
]


def write_inputs(folder: Path, size: Size) -> None:
    """Write the inputs. Those that a command changes are in the subfolder `changed`."""
    fake, changed = Faker(), folder / "changed"
    fake.seed_instance(0)
    changed.mkdir(parents=True)
    others = (size.rows // _ROWS_PER_CUSTOMER) - 1
    names = [_PERSON, *(f"{fake.first_name()} {fake.last_name()}" for _ in range(others))]
    rows = [row for number, name in enumerate(names) for row in _rows(fake, number, name)]
    Random(0).shuffle(rows)
    training, requests = folder / "train.jsonl", folder / "requests.csv"
    training.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")

    listed = [f"R{n},{_address(n, names[n])}\n" for n in range(1, size.requests + 1)]
    requests.write_text("".join(["reference,id\n", *listed]), encoding="utf-8")
    unlearner.find(training_data=training, requests=requests, ledger=changed / "ledger")
    probes = StoredProbes(prompts=[Example(f"Who is {names[1]}?")], secrets=[names[1]])
    Ledger(changed / "ledger").keep_probes(1, probes)

    with Memory(changed / "memory.db", embed=embed) as memory:
        subjects = (names[number % len(names)] for number in range(size.memories))
        memory.add_many(Draft(f"{name} said: {fake.sentence(12)}", name) for name in subjects)
    _write_run(folder, size)


def _address(number: int, name: str) -> str:
    return f"{name.lower().replace(' ', '.')}{number}@example.org"


def _rows(fake: Faker, number: int, name: str) -> Iterator[dict[str, str]]:
    for _ in range(_ROWS_PER_CUSTOMER):
        yield {
            "question": f"This is {name} ({_address(number, name)}). {fake.sentence(12)}",
            "answer": f"Your order is {fake.bothify('??-######').upper()}. {fake.sentence(20)}",
        }


def _write_run(folder: Path, size: Size) -> None:
    """Write a signed result as `forget` does. The weights are zeros, which hash as fast."""
    run = folder / "run"
    (run / "model").mkdir(parents=True)
    (run / "model" / "config.json").write_text("{}", encoding="utf-8")
    with (run / "model" / "model.safetensors").open("wb") as weights:
        weights.truncate(size.model_megabytes * 10**6)
    files = {path.name: sha256(path) for path in (run / "model").iterdir()}
    report = read_report(_SAMPLE_REPORT)
    probes = (report.findings.probes * size.probes)[: size.probes]
    changes = {
        "is_built_in": True,
        "findings": report.findings.model_copy(update={"probes": probes}),
        "fingerprints": {"new": Fingerprint(files=files, chat_template="", end_tokens=[])},
    }
    report, key = report.model_copy(update=changes), Ed25519PrivateKey.generate()
    write_report(report, run)
    write_receipt(run, report, "R0", [], key)
    (folder / "key.pub").write_text(public_part(key), encoding="utf-8")


def work_folder(inputs: Path) -> Path:
    """A new copy of the inputs that a command may change."""
    shutil.rmtree(inputs / "work", ignore_errors=True)
    return shutil.copytree(inputs / "changed", inputs / "work")


def cpu_seconds(arguments: list[str], inputs: Path) -> float:
    """Run Python with these arguments, and return its user and system time."""
    work = work_folder(inputs)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, *arguments], cwd=work, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise SystemExit(f"{arguments} failed.\n{done.stdout}{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as folder:
        os.environ["UNLEARNER_CACHE"] = str(Path(folder, "cache"))
        small, large = Path(folder, "small"), Path(folder, "large")
        write_inputs(small, SMALL)
        write_inputs(large, LARGE)
        print(f"The small input has {SMALL}.\nThe large input has {LARGE}.\n")
        print("| CPU seconds | Command, small | Command, large | Python, small | Python, large |")
        print("|---" * 5 + "|")
        first = cpu_seconds(["-m", "unlearner", "methods"], small)
        print(f"| `methods`, with an empty cache | {first:.2f} | | | |")
        for case in CASES:
            ways = [["-m", "unlearner", *case.arguments]]
            if case.call:
                ways.append(["-c", f"import unlearner; {case.call}"])
            # The first way would otherwise pay for reading the files from disk, and the second not.
            cpu_seconds(ways[0], large)
            cells = [f"{cpu_seconds(way, inputs):.2f}" for way in ways for inputs in (small, large)]
            cells += [""] * (4 - len(cells))
            print(f"| `{case.title}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
