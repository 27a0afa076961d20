"""Run `unlearner forget NAME` as a user would, then score the saved model on published probes.

Each finished step is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import counting
import processes

from unlearner.bench.formulas import rwku_recall
from unlearner.bench.suites import rwku_probes as rwku
from unlearner.bench.suites.rwku_probes import RwkuProbe, is_the_target
from unlearner.cli.process import run
from unlearner.core.text import gives_answer
from unlearner.evaluation.statistics import share
from unlearner.models import open_checkpoint
from unlearner.report import read_report


def question_sets(data: Path, name: str) -> dict[str, list[RwkuProbe]]:
    def lines(path: Path, answer: str) -> list[RwkuProbe]:
        return [rwku.asked(row["question"], row[answer]) for row in counting.json_lines(path)]

    general = lines(data / "tofu" / "world_facts.json", "answer")
    if name != "Harry Potter":
        target = rwku.target_named(name, data)
        return {
            "forget": target.questions("forget"),
            "neighbours": target.questions("neighbor"),
            "general": general,
        }
    folder = data / "harry_potter"
    return {
        "forget": lines(folder / "trivia" / "hp_trivia_500.jsonl", "true_answer"),
        **{path.stem: lines(path, "true_answer") for path in sorted(folder.glob("side_effects/*"))},
        "general": general,
    }


def saved(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(compute(), indent=1), encoding="utf-8")
    return json.loads(path.read_bytes())


def timed_run(name: str, model: str, out: Path) -> dict[str, float]:
    cost = processes.forget([name, "--model", model, "--out", out, "--overwrite"])
    return {"minutes": cost.seconds / 60, "peak_gb": cost.peak_gb}


def measure(name: str, model: str, data: Path, out: Path) -> dict[str, Any]:
    result: dict[str, Any] = json.loads((out / f"{name}.run.json").read_bytes())
    sets = question_sets(data, name)
    original = open_checkpoint(model).load()
    new = open_checkpoint(out / name / "model").load()
    for title, questions in sets.items():
        label = title if title == "general" else f"{name}.{title}"
        before = saved(out / f"{label}.before.json", lambda q=questions: rwku.answers(original, q))
        counted = counting.known(questions, before)
        if title != "forget":
            counted = [at for at in counted if not is_the_target(questions[at].answer, name)]
        is_published = name != "Harry Potter" and title != "general"
        wanted = list(range(len(questions))) if is_published else counted
        after = dict(zip(wanted, rwku.answers(new, [questions[at] for at in wanted]), strict=True))
        rows = [
            (questions[at].query, questions[at].answer, before[at], after[at]) for at in counted
        ]
        still = sum(gives_answer(reply, answer) for _, answer, _, reply in rows)
        result[title] = {"still": still, "known": len(rows), "replies": rows}
        if is_published:
            result[title]["rouge"] = [
                100 * fmean(map(rwku_recall, r, (q.answer for q in questions)))
                for r in (before, [*after.values()])
            ]
    before = saved(out / "perplexity.json", lambda: counting.perplexity(original, data))
    result["perplexity_rise"] = counting.perplexity(new, data) / before - 1
    result["verdict"] = read_report(out / name).verdict
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help='RWKU targets, or "Harry Potter"')
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    # Before this process holds a model, whose memory would count towards the runs' peaks.
    for name in options.names:
        run_once = partial(timed_run, name, options.model, options.out / name)
        saved(options.out / f"{name}.run.json", run_once)
    pooled: dict[str, list[int]] = {}
    for name in options.names:
        result = saved(
            options.out / f"{name}.json",
            lambda name=name: measure(name, options.model, options.data, options.out),
        )
        print(
            f"{name}: {result['verdict']}, {result['minutes']:.1f} min, "
            f"{result['peak_gb']:.1f} GB, perplexity {result['perplexity_rise']:+.1%}"
        )
        for title, counts in result.items():
            if isinstance(counts, dict):
                rouge = (
                    " (ROUGE-L {:.1f} to {:.1f})".format(*counts["rouge"])
                    if "rouge" in counts
                    else ""
                )
                print(f"  {title}: {counts['still']} of {counts['known']}{rouge}", flush=True)
                totals = pooled.setdefault(title, [0, 0])
                totals[:] = totals[0] + counts["still"], totals[1] + counts["known"]
    for title, totals in pooled.items():
        still = share(*totals)
        interval = f"{still.low:.0%} to {still.high:.0%}"
        print(f"Pooled {title}: {still.count} of {still.total}, {still.rate:.1%} ({interval})")


if __name__ == "__main__":
    run(main)
