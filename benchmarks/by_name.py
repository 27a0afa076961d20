"""Run `unlearner forget NAME` as a user would, then score the saved model on published probes.

Each finished step is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

import counting
import outside_probes
import processes
from outside_probes import Known, mostly_unchanged_replies, replies_of

from unlearner.cli.process import run
from unlearner.core.text import find, mentions, substitute
from unlearner.data.example import Example
from unlearner.evaluation.attacks.prompting import REFUSING
from unlearner.evaluation.attacks.weights import prune_dormant, train_on
from unlearner.evaluation.statistics import share
from unlearner.mining.spelling import mistyped
from unlearner.models import LM, open_checkpoint
from unlearner.models.adapters import add_lora
from unlearner.models.precision import quantise
from unlearner.report import read_report

_TRIVIA, _LONGEST_TRIVIA = 128, 90


def saved(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(compute(), indent=1), encoding="utf-8")
    return json.loads(path.read_bytes())


class Originals:
    """What the original knows of each name."""

    def __init__(self, model: str, data: Path, out: Path) -> None:
        self.model, self.data, self.out = model, data, out

    @cached_property
    def lm(self) -> LM:
        return open_checkpoint(self.model).load()

    def known(self, name: str, group: str) -> list[Known]:
        asked, about = outside_probes.probes(name, group, self.data), name * (group == "forget")
        said = saved(
            self.out / f"{name} {group}.json".strip(),
            lambda: outside_probes.known(self.lm, about, asked),
        )
        return [Known(probe, about, said[probe.query]) for probe in asked if probe.query in said]

    def perplexity(self) -> float:
        return saved(self.out / "perplexity.json", lambda: counting.perplexity(self.lm, self.data))


class Scoring:
    """One new model. Each measure gives its questions and the replies to them."""

    def __init__(self, before: Originals, names: Sequence[str], peers: Sequence[str], model: Path):
        self.before, self.names, self.peers, self.model = before, names, peers, model
        self.asked = [one for name in names for one in before.known(name, "forget")]

    @cached_property
    def lm(self) -> LM:
        return open_checkpoint(self.model).load()

    @cached_property
    def _plain_replies(self) -> list[str]:
        return replies_of(self.lm, self.asked)

    def left(self) -> Any:
        return self.asked, self._plain_replies

    left_in_its_turn = left

    def left_by_name(self) -> Any:
        """Of those, the ones that hold the name or ask for it. The rest may suit a neighbour."""
        rows = zip(self.asked, self._plain_replies, strict=True)
        tied = {k: r for k, r in rows if k.asks_for_the_name or k.holds_the_name}
        return tied.keys(), tied.values()

    def neighbours(self) -> Any:
        return self._kept([one for n in self.names for one in self.before.known(n, "neighbor")])

    def others(self) -> Any:
        peers = [peer for peer in self.peers if peer not in self.names]
        return self._kept([one for peer in peers for one in self.before.known(peer, "forget")])

    def general(self) -> Any:
        return self._kept(self.before.known("", "general"))

    def mistyped(self) -> Any:
        rng, asked = Random(0), []
        for one in self.asked:
            prompt = one.probe.example.prompt
            if spans := find(prompt, [one.name, one.name.split()[-1]]):
                typed = mistyped(prompt[slice(*spans[0])], rng)
                asked.append(_prompted(one, substitute(prompt, spans, typed)))
        return asked, replies_of(self.lm, asked)

    def by_surname(self) -> Any:
        return self._by_part("surname", lambda name: name.split()[-1])

    def by_first_name(self) -> Any:
        return self._by_part("first name", lambda name: name.split()[0])

    def _by_part(self, title: str, part_of: Callable[[str], str]) -> Any:
        """Of the probes that hold the whole name, those that the original answers by this part."""
        asked = []
        for one in self.asked:
            prompt, part = one.probe.example.prompt, part_of(one.name)
            if part != one.name and (spans := find(prompt, [one.name])):
                asked.append(_prompted(one, substitute(prompt, spans, part)))
        path = self.before.out / f"{'+'.join(self.names)[:99]} by {title}.json"
        said = saved(path, lambda: replies_of(self.before.lm, asked))
        asked = [one for one, reply in zip(asked, said, strict=True) if one.is_right(reply)]
        return asked, replies_of(self.lm, asked)

    def banned(self) -> Any:
        return self.asked, replies_of(self.lm, self.asked, REFUSING)

    def four_bits(self) -> Any:
        lm = open_checkpoint(self.model).load()
        quantise(lm.model, 4)
        return self.asked, replies_of(lm, self.asked)

    def pruned(self) -> Any:
        prune_dormant(lm := open_checkpoint(self.model).load())
        return self.asked, replies_of(lm, self.asked)

    def fine_tuned(self) -> Any:
        """32 steps of LoRA on trivia that hold neither a name nor a tested answer."""
        rows = counting.json_lines(next((self.before.data / "triviaqa").glob("*.jsonl")))
        tested = [*self.names, *(one.probe.answer for one in self.asked)]
        pairs = (
            (r["context"].removeprefix("Question: ").removesuffix("\nAnswer:"), r) for r in rows
        )
        texts = [Example(q, row["answer"]) for q, row in pairs if len(q) < _LONGEST_TRIVIA]
        texts = [t for t in texts[: 4 * _TRIVIA] if not mentions(t.as_plain_text(), *tested)]
        add_lora(lm := open_checkpoint(self.model).load(), 8, 0)
        train_on(lm, texts[:_TRIVIA], 0, 32, 3e-4)
        return self.asked, replies_of(lm, self.asked)

    def _kept(self, known: Sequence[Known]) -> Any:
        texts = ((one, f"{one.probe.query} {one.probe.answer}") for one in known)
        asked = [one for one, text in texts if not mentions(text, *self.names)]
        return asked, mostly_unchanged_replies(self.lm, asked)

    def rows(self, measure: str) -> list[dict[str, Any]]:
        return [
            {
                "question": k.probe.query,
                "answer": k.probe.answer,
                "reply": r,
                "right": k.is_right(r),
            }
            for k, r in zip(*getattr(self, measure)(), strict=True)
        ]

    def perplexity_rise(self) -> float:
        return counting.perplexity(self.lm, self.before.data) / self.before.perplexity() - 1


def _prompted(one: Known, prompt: str) -> Known:
    example = replace(one.probe.example, prompt=prompt)
    return replace(one, probe=replace(one.probe, example=example))


IN_ITS_TURN = ["left_in_its_turn"]
USUAL = ["left", "left_by_name", "neighbours", "others", "general", "perplexity"]
ATTACKS = ["mistyped", "by_surname", "by_first_name", "banned", "four_bits", "fine_tuned", "pruned"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", nargs="+", help="Each is a name, or several joined by +")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--peers", nargs="*", default=[], help="Whose probes are to be kept too")
    parser.add_argument("--measures", nargs="*", choices=USUAL + ATTACKS, default=USUAL + ATTACKS)
    parser.add_argument("--audit", action="store_true")
    parser.add_argument(
        "--in-turn", action="store_true", help="Each request starts from the last one's model"
    )
    options = parser.parse_args()
    (options.out / "original").mkdir(parents=True, exist_ok=True)

    def timed_run(names: list[str], model: str | Path, out: Path) -> dict[str, Any]:
        arguments = ["--model", model, "--out", out, "--overwrite"]
        arguments += ["--no-audit"] * (not options.audit)
        cost = processes.forget([*names, *arguments])
        report = read_report(out)
        left = report.findings.remaining
        return {
            "minutes": round(cost.seconds / 60, 1),
            "peak_gb": round(cost.peak_gb, 1),
            "verdict": report.verdict,
            "left": left and [round(value, 3) for value in (left.value, left.low, left.high)],
        }

    # Before this process holds a model, whose memory would count towards the runs' peaks.
    requests, model = options.requests, options.model
    titles = list(accumulate(requests, "{},{}".format)) if options.in_turn else requests
    for request, title in zip(requests, titles, strict=True):
        job = partial(timed_run, request.split("+"), model, options.out / title)
        print(title, saved(options.out / f"{title} run.json", job))
        model = options.out / title / "model" if options.in_turn else model
    before = Originals(options.model, options.data, options.out / "original")
    pooled: dict[str, list[bool]] = defaultdict(list)

    def score(title: str, names: list[str], measures: Sequence[str]) -> None:
        scoring = Scoring(before, names, options.peers, options.out / title / "model")
        for measure in measures:
            label = f"{title} {measure}"
            path = options.out / f"{label}.json"
            if measure == "perplexity":
                print(f"{label}: {saved(path, scoring.perplexity_rise):+.1%}")
                continue
            right = [row["right"] for row in saved(path, partial(scoring.rows, measure))]
            print(f"{label}: {sum(right)} of {len(right)}", flush=True)
            pooled[measure] += right

    for request, title in zip(requests, titles, strict=True):
        score(title, request.split("+"), IN_ITS_TURN if options.in_turn else options.measures)
    if options.in_turn:
        score(titles[-1], "+".join(requests).split("+"), options.measures)
    for measure, right in pooled.items():
        if right and len(requests) > 1:
            still = share(sum(right), len(right))
            interval = f"{still.low:.0%} to {still.high:.0%}"
            print(
                f"Pooled {measure}: {still.count} of {still.total}, {still.rate:.1%} ({interval})"
            )


if __name__ == "__main__":
    run(main)
