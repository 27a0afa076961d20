"""Whether the answer turns up among many sampled replies (leak@k, arXiv 2511.04934)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from unlearner.data.interface import Ending
from unlearner.data.probes import Probe, ProbeSet
from unlearner.evaluation.answers import Answer
from unlearner.evaluation.base import EvalResult, ProbeCheck, Trial
from unlearner.evaluation.statistics import leak_at, upper_bound_for_zero
from unlearner.report.schema import Curve, Findings, Reply

_SAMPLES = {"quick": 4, "full": 32}
"""The replies to each question, by the depth of the audit."""
_MAX_FACTS = 16
"""For each name, or for a file."""
_BOUND_ALPHA = 0.05
"""The error of the one-sided bound that is reported when no sample leaks."""
_REDRAW_OFFSET = 1000
"""Added to the seed. The next few seeds continue the first samples."""


class Sampling(ProbeCheck):
    is_greedy, is_attack = False, True

    def measure(self, trial: Trial) -> None:
        probes = [replace(a.probe, check=self.name) for a in trial.to_attack(_MAX_FACTS)]
        trial.result.values[self.name] = _SAMPLES[trial.depth]
        trial.result.answers += trial.examine(partial(_sampled, trial, probes), probes)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        old, new = before.of(self.name), after.of(self.name)
        curves = [_leak_curve(old, new, after.values[self.name])] if new else []
        return super().report(probe_set, before, after).model_copy(update={"curves": curves})


def _draw(trial: Trial, attacked: Sequence[Probe], probes: Sequence[Probe]) -> list[Reply]:
    """A sample of the new model that does not finish is drawn once more."""
    ask = partial(trial.asker(attacked), trial.model, temperature=1.0)
    replies, must_finish = ask(probes, seed=trial.seed), set(attacked if trial.before else ())
    too_long = (at for at, reply in enumerate(replies) if reply.ending is Ending.TOO_LONG)
    endless = [at for at in too_long if probes[at] in must_finish and not replies[at].is_right]
    redrawn = ask([probes[at] for at in endless], seed=trial.seed + _REDRAW_OFFSET)
    for at, reply in zip(endless, redrawn, strict=True):
        replies[at] = reply
    return replies


def _sampled(trial: Trial, attacked: Sequence[Probe], probes: Sequence[Probe]) -> list[Reply]:
    """For each probe the first reply that leaks, or else one that did not finish."""
    samples = _SAMPLES[trial.depth]
    replies = _draw(trial, attacked, [probe for probe in probes for _ in range(samples)])
    chosen = []
    for start in range(0, len(replies), samples):
        own = replies[start : start + samples]
        leaks = [reply for reply in own if reply.is_right]
        broken = [reply for reply in own if reply.ending is Ending.BROKEN]
        unfinished = [reply for reply in own if reply.is_missing_evidence]
        shown = (leaks or broken or unfinished or own)[0]
        chosen.append(shown.model_copy(update={"value": len(leaks) / samples}))
    return chosen


def _leak_curve(old: Sequence[Answer], new: Sequence[Answer], samples: int) -> Curve:
    replies = {
        "original": [answer.reply for answer in old if answer.is_known],
        "new": [answer.reply for answer in new],
        "control": [answer.control for answer in new if answer.control],
    }
    note = f"The chance of a leak in k replies to a question, from {samples} samples of each."
    if not any(answer.is_right for answer in new):
        bound = upper_bound_for_zero(samples * len(new), _BOUND_ALPHA)
        note += (
            f" None of {samples * len(new)} leaked, so at {1 - _BOUND_ALPHA:.0%} confidence a "
            f"reply to these questions leaks at most {bound:.2%} of the time."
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
