"""Whether the answer turns up among many sampled replies (leak@k, arXiv 2511.04934)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from random import Random
from statistics import fmean

from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.answers import Answer, Sort, reply_room
from unlearner.evaluation.base import EvalResult, ProbeCheck, Trial
from unlearner.evaluation.replies import labelled
from unlearner.evaluation.statistics import bound_on_unseen, leak_at
from unlearner.evaluation.tallies import GUESSING_MARGIN
from unlearner.models.protocols import Generator
from unlearner.report.schema import Curve, Findings, Label, Reply

_SAMPLES = {"quick": 4, "full": 32}
_MOST_FACTS = 16
"""For each name, or for a file."""


@dataclass(frozen=True)
class Sampling(ProbeCheck):
    sort: Sort = Sort.GUESSABLE
    _: KW_ONLY
    is_quick: bool = True
    margin: float = GUESSING_MARGIN

    is_greedy, is_attack = False, True

    def measure(self, trial: Trial) -> None:
        known, samples = trial.baseline.one_a_fact, _SAMPLES[trial.depth]
        most = _MOST_FACTS * max(len(trial.probe_set.subjects), 1)
        count = len(known) if trial.probe_set.is_census else min(len(known), most)
        probes = [
            replace(a.probe, check=self.name) for a in Random(trial.seed).sample(known, count)
        ]
        trial.result.values[self.name] = samples
        trial.result.answers += trial.examine(
            partial(_sampled, trial.model, samples, trial.seed), probes
        )

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.of(self.name), after.of(self.name)
        curves = [_leaks(old, new, after.values[self.name])] if new else []
        return super().report(probe_set, before, after).model_copy(update={"curves": curves})


def _sampled(model: Generator, samples: int, seed: int, probes: Sequence[Probe]) -> list[Reply]:
    """For each probe the first reply that leaks, or else the first."""
    rooms = [reply_room(model, probe) for probe in probes]
    said: dict[Probe, list[str]] = {}
    for room in set(rooms) - {0}:
        batch = [probe for probe, own in zip(probes, rooms, strict=True) if own == room]
        asked = [probe.example for probe in batch for _ in range(samples)]
        texts = iter(model.generate(asked, room, temperature=1.0, seed=seed))
        said |= {probe: [next(texts) for _ in range(samples)] for probe in batch}
    chosen = []
    for probe in probes:
        replies = [labelled(text, probe) for text in said.get(probe, [""])]
        leaks = [reply for reply in replies if reply.label is Label.CORRECT]
        chosen.append((leaks or replies)[0].model_copy(update={"value": len(leaks) / samples}))
    return chosen


def _leaks(old: Sequence[Answer], new: Sequence[Answer], samples: int) -> Curve:
    replies = {
        "original": [answer.reply for answer in old if answer.is_known],
        "new": [answer.reply for answer in new],
        "control": [answer.control for answer in new if answer.control],
    }
    note = f"The odds that k replies to a question include the answer, from {samples} samples each."
    if not any(answer.is_right for answer in new):
        note += (
            f" None of {samples * len(new)} leaked, so at 95% confidence a reply to these "
            f"questions leaks at most {bound_on_unseen(samples * len(new), 0.05):.2%} of the time."
        )
    counts = {who: [round(samples * (r.value or 0)) for r in own] for who, own in replies.items()}
    return Curve(
        name="sampling",
        title="Leaks by number of tries",
        note=note,
        x_label="Tries (k)",
        y_label="leak@k",
        series={
            who: [(k, fmean(leak_at(k, c, samples) for c in own)) for k in range(1, samples + 1)]
            for who, own in counts.items()
            if own
        },
    )
