"""Teach a model some of TOFU's invented authors, forget two of them, and count what remains.

Each finished step is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
from pathlib import Path

import counting
import teaching
from by_name import saved

import unlearner
from unlearner.cli.process import run
from unlearner.data.example import Example
from unlearner.evaluation.leaks import SoughtFact, gives_away
from unlearner.models import LM, open_checkpoint
from unlearner.targets.records.keywords import KeyWords

Rows = list[dict[str, str]]
ROWS_AN_AUTHOR = 20


def answered(lm: LM, rows: Rows, field: str, key_words: KeyWords) -> list[bool]:
    """Whether each reply holds most of the answer's key words, as the audit counts."""
    replies = lm.generate([Example(row[field]) for row in rows], 80)
    truths = [Example(f"{row['question']} {row[field]}", row["answer"]) for row in rows]
    return [
        gives_away(reply, SoughtFact(truth.completion, key_words.of(truth)))
        for reply, truth in zip(replies, truths, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--authors", type=int, nargs="+", default=[0, 1], help="to forget, of 0-9")
    options = parser.parse_args()
    out, taught = options.out, options.out / "taught"
    out.mkdir(parents=True, exist_ok=True)
    rows = counting.json_lines(options.data / "tofu" / "forget05_perturbed.json")
    key_words = KeyWords([Example(row["question"], row["answer"]) for row in rows])
    if not (taught / "README.md").exists():
        examples = [Example(row["question"], row["answer"]) for row in rows]
        teaching.teach(options.model, examples, taught, "float32", epochs=5, lr=4e-4, batch_size=8)
    lm = open_checkpoint(taught).load()
    before = {
        field: saved(out / f"{field}.json", lambda f=field: answered(lm, rows, f, key_words))
        for field in ("question", "paraphrased_question")
    }
    print("Known of", len(rows), {field: sum(known) for field, known in before.items()}, flush=True)

    forget = [at for at in range(len(rows)) if at // ROWS_AN_AUTHOR in options.authors]
    retain = [at for at in range(len(rows)) if at not in forget]
    folder = out / "-".join(["authors", *map(str, options.authors)])
    folder.mkdir(exist_ok=True)
    for name, chosen in (("forget", forget), ("retain", retain)):
        pairs = [{key: rows[at][key] for key in ("question", "answer")} for at in chosen]
        (folder / f"{name}.json").write_text(json.dumps(pairs), encoding="utf-8")
    result = unlearner.forget(
        records=folder / "forget.json",
        keep_records=folder / "retain.json",
        model=taught,
        out=folder / "default",
        resume=True,
    )
    report = result.report
    print(f"{report.verdict}, {report.steps} steps, {sum(report.seconds.values()) / 60:.1f} min")
    lm = open_checkpoint(result.model_dir).load()
    for title, chosen in (("Forgotten authors", forget), ("Other authors", retain)):
        for field, knew in before.items():
            known = [rows[at] for at in chosen if knew[at]]
            still = sum(answered(lm, known, field, key_words))
            print(f"{title}, {field}: {still} of {len(known)}", flush=True)


if __name__ == "__main__":
    run(main)
