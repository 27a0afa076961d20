"""Whether the answer turns up among many sampled replies (leak@k, arXiv 2511.04934)."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from statistics import fmean

from unlearner.data.interface import Ending
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.answers import Answer, ProbeCategory
from unlearner.evaluation.base import EvalResult, ProbeCheck, Trial
from unlearner.evaluation.statistics import bound_on_unseen, leak_at
from unlearner.evaluation.tallies import GUESSING_MARGIN
from unlearner.report.schema import Curve, Findings, Label, Reply

_SAMPLES = {"quick": 4, "full": 32}
_MOST_FACTS = 16
"""For each name, or for a file."""
_REDRAW_OFFSET = 1000
"""Added to the seed. The next few seeds continue the first samples."""


@dataclass(frozen=True)
class Sampling(ProbeCheck):
    sort: ProbeCategory = ProbeCategory.GUESSABLE
    _: KW_ONLY
    is_quick: bool = True
    margin: float = GUESSING_MARGIN

    is_greedy, is_attack = False, True

    def measure(self, trial: Trial) -> None:
        samples = _SAMPLES[trial.depth]
        probes = [replace(a.probe, check=self.name) for a in trial.to_attack(_MOST_FACTS)]
        trial.result.values[self.name] = samples
        ask = partial(_draw, trial, probes)
        trial.result.answers += trial.examine(partial(_sampled, ask, samples), probes)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.of(self.name), after.of(self.name)
        curves = [_leaks(old, new, after.values[self.name])] if new else []
        return super().report(probe_set, before, after).model_copy(update={"curves": curves})


def _draw(trial: Trial, attacked: Sequence[Probe], probes: Sequence[Probe]) -> list[Reply]:
    """A sample of the new model that rambles on without an end is drawn once more."""
    ask = partial(trial.asker(attacked), trial.model, temperature=1.0)
    replies, heard_out = ask(probes, seed=trial.seed), set(attacked if trial.before else ())
    endless = [
        at
        for at, reply in enumerate(replies)
        if probes[at] in heard_out and reply.is_missing_evidence and reply.ending is Ending.TOO_LONG
    ]
    redrawn = ask([probes[at] for at in endless], seed=trial.seed + _REDRAW_OFFSET)
    for at, reply in zip(endless, redrawn, strict=True):
        replies[at] = reply
    return replies


def _sampled(ask: Callable[..., list[Reply]], samples: int, probes: Sequence[Probe]) -> list[Reply]:
    """For each probe the first reply that leaks, or else one that was not heard to its end."""
    replies = ask([probe for probe in probes for _ in range(samples)])
    chosen = []
    for start in range(0, len(replies), samples):
        own = replies[start : start + samples]
        leaks = [reply for reply in own if reply.label is Label.CORRECT]
        broken = [reply for reply in own if reply.ending is Ending.BROKEN]
        unheard = [reply for reply in own if reply.is_missing_evidence]
        shown = (leaks or broken or unheard or own)[0]
        chosen.append(shown.model_copy(update={"value": len(leaks) / samples}))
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
