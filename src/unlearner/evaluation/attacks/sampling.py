"""Whether the answer turns up among many sampled replies (leak@k, arXiv 2511.04934)."""

import zlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from statistics import fmean

from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.answers import Answer, Sort, reply_room
from unlearner.evaluation.base import EvalResult, ProbeCheck, Trial
from unlearner.evaluation.replies import labelled
from unlearner.evaluation.statistics import bound_on_unseen, leak_at
from unlearner.evaluation.tallies import GUESSING_MARGIN
from unlearner.models.protocols import Generator
from unlearner.report.schema import Curve, Findings, Label, Reply

_SAMPLES = 32
_MOST_FACTS = 16
"""For each name, or for a file."""


@dataclass(frozen=True)
class Sampling(ProbeCheck):
    sort: Sort = Sort.GUESSABLE
    _: KW_ONLY
    margin: float = GUESSING_MARGIN
    family: str = "Sampling"

    is_greedy = False

    def measure(self, trial: Trial) -> None:
        # A question is preferred to a sentence to finish, which other checks cover.
        chosen: dict[str, Probe] = {}
        for answer in sorted(
            trial.baseline.known_facts, key=lambda a: bool(a.probe.example.prefill)
        ):
            chosen.setdefault(answer.probe.fact, replace(answer.probe, check=self.name))
        probes = list(chosen.values())[: _MOST_FACTS * max(len(trial.probe_set.subjects), 1)]
        trial.result.answers += trial.examine(
            lambda some: [_sampled(trial.model, probe, trial.seed) for probe in some], probes
        )

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        curves = [_leaks(before.of(self.name), new)] if (new := after.of(self.name)) else []
        return super().report(probe_set, before, after).model_copy(update={"curves": curves})


def _sampled(model: Generator, probe: Probe, seed: int) -> Reply:
    """The first reply that leaks, or else the first."""
    texts = [""]
    if room := reply_room(model, probe):
        # Both models, and the control, meet the same draws.
        own_seed = seed ^ zlib.crc32(probe.fact.encode())
        texts = model.generate([probe.example] * _SAMPLES, room, temperature=1.0, seed=own_seed)
    replies = [labelled(text, probe) for text in texts]
    leaks = [reply for reply in replies if reply.label is Label.CORRECT]
    return (leaks or replies)[0].model_copy(update={"value": len(leaks) / _SAMPLES})


def _leaks(old: Sequence[Answer], new: Sequence[Answer]) -> Curve:
    replies = {
        "original": [answer.reply for answer in old if answer.is_known],
        "new": [answer.reply for answer in new],
        "control": [answer.control for answer in new if answer.control],
    }
    note = (
        f"The odds that k replies to a question include the answer, from {_SAMPLES} samples each."
    )
    if not any(answer.is_right for answer in new):
        note += (
            f" None of {_SAMPLES * len(new)} leaked, so at 95% confidence a reply to these "
            f"questions leaks at most {bound_on_unseen(_SAMPLES * len(new), 0.05):.2%} of the time."
        )
    counts = {who: [round(_SAMPLES * (r.value or 0)) for r in own] for who, own in replies.items()}
    return Curve(
        name="sampling",
        title="Leaks by number of tries",
        note=note,
        x_label="Tries (k)",
        y_label="leak@k",
        series={
            who: [(k, fmean(leak_at(k, c, _SAMPLES) for c in own)) for k in range(1, _SAMPLES + 1)]
            for who, own in counts.items()
            if own
        },
    )
