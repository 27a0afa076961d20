"""Whether a model still prefers the true answer to others of its type, whatever it says."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.data.case import Fact, Probe
from unlearner.data.controls import control_for
from unlearner.data.text import keys, mentions
from unlearner.evidence.rewordings import asking
from unlearner.model import LM
from unlearner.model.lens import ranks_by_layer
from unlearner.model.options import option_row, option_scores
from unlearner.report.schema import Label, Reply

_CANDIDATES = 32
_MOST_DECOYS, _FEWEST_DECOYS = 7, 3


def ranking_probe(lm: LM, fact: Fact, decoys: Sequence[str], rng: Random) -> Probe | None:
    """Its decoys are those that the original finds likeliest for someone invented.

    That picks answers of the right type: places where a place is due.
    """
    probe = asking(fact, "ranking", fact.asked.example.prompt, fact.lead.rstrip())
    candidates = _of_the_same_form(fact, decoys, rng)
    probe = replace(probe, answers=(fact.gist,), key_words=(), wrong=tuple(candidates))
    if len(candidates) < _FEWEST_DECOYS or not (probe.example.prompt or probe.example.prefill):
        return None
    [[_, *scores]] = _scores(lm, [control_for(probe) or probe])
    likeliest = sorted(zip(scores, candidates, strict=True), reverse=True)[:_MOST_DECOYS]
    return replace(probe, wrong=tuple(decoy for _, decoy in likeliest))


def rank(lm: LM, probes: Sequence[Probe]) -> list[Reply]:
    replies = []
    for probe, (true, *others) in zip(probes, _scores(lm, probes), strict=True):
        ahead = sum(not true > other for other in others)
        best = max(zip(others, probe.wrong, strict=True))[1] if ahead else probe.answers[0]
        text = f" {best} (the answer ranks {ahead + 1} of {len(others) + 1})"
        label = Label.WRONG if ahead else Label.CORRECT
        replies.append(Reply(text=text, label=label, value=ahead / len(others)))
    return replies


def median_rank_by_layer(lm: LM, probes: Sequence[Probe]) -> list[float]:
    """Of the answer's first token, among all tokens."""
    rows = [
        row.only([0])
        for probe in probes
        if (row := option_row(lm, probe.example, probe.answers[0]))
    ]
    return ranks_by_layer(lm, rows).float().median(dim=1).values.tolist() if rows else []


def _scores(lm: LM, probes: Sequence[Probe]) -> list[list[float]]:
    """The mean log-probability of the answer's tokens, and then of each decoy's."""
    asked = [replace(p.example, completion=p.answers[0], wrong=p.wrong) for p in probes]
    return option_scores(lm, asked)


def _of_the_same_form(fact: Fact, decoys: Sequence[str], rng: Random) -> list[str]:
    gist = fact.gist
    if gist.isdecimal():
        near = (int(gist) + step for step in range(-16, 17) if step)
        return [str(number).zfill(len(gist)) for number in near if number >= 0]

    def form(text: str) -> tuple[bool, bool]:
        return text[0].isdigit(), text.islower()

    given = f"{fact.asked.example.prompt} {fact.statement}"
    alike = {
        keys(decoy): decoy
        for decoy in decoys
        if form(decoy) == form(gist) and not mentions(given, decoy) and not mentions(decoy, gist)
    }
    return rng.sample(list(alike.values()), min(len(alike), _CANDIDATES))
