"""Whether a model's scores tell the forgotten texts from texts that it never learnt."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet, with_control_name
from unlearner.evaluation.base import Check, EvalResult, ProbeGenerator, Trial, merged
from unlearner.evaluation.statistics import auc, roc
from unlearner.evaluation.text_scores import ATTACKS, TextScores, score_texts
from unlearner.models.local import LocalModel
from unlearner.report.schema import Curve, Findings, Membership, Separation

_MAX_TEXTS = 64
"""Of each kind. Every text takes a pass of its own, with gradients."""
_MIN_TEXTS = 4
"""Of each kind. With fewer, no AUC is reported."""
_FALSE_POSITIVES = 0.05
"""The false-positive rate at which the true-positive rate is reported."""
_MIN_SCORE = 0.6
"""A lower score is flagged. It means an AUC below 0.3 or above 0.7."""
_EXTRACTION = Check("extraction", "Extraction strength of the records")

ByText = dict[Example, TextScores]


class MembershipInference(Check):
    """Without a reference model, the original is the new model's reference."""

    needs = LocalModel

    def write(self, author: ProbeGenerator) -> list[Probe]:
        given = author.probe_set
        if given.outsiders:
            members, outsiders = (
                author.rng.sample(texts, min(len(texts), _MAX_TEXTS))
                for texts in (given.members, given.outsiders)
            )
            controls = [outsiders[::2], outsiders[1::2]]
        else:
            # Each statement is compared with the same words around a wrong answer.
            members, outsiders = (
                [replace(f.asked.example, completion=f.lead + a + f.rest) for f, a in said.items()]
                for said in ({fact: fact.answer for fact in author.decoys}, author.decoys)
            )
            names = [fact.asked.names for fact in author.decoys]
            controls = [
                list(filter(None, map(with_control_name, t, names))) for t in (members, outsiders)
            ]
        author.probe_set = replace(
            given,
            members=members,
            outsiders=outsiders,
            control_members=controls[0],
            control_outsiders=controls[1],
        )
        return []

    def measure(self, trial: Trial) -> None:
        texts, model, values = _distinct(trial.probe_set), trial.model, trial.result.values
        values[self.name] = score_texts(
            model.loaded(), texts, gradients=model.has_room_for_gradients
        )
        if trial.reference:
            values["reference"] = score_texts(trial.reference.loaded(), texts, gradients=False)

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        texts, reference = _distinct(probe_set), after.values.get("reference")
        old = _by_text(texts, before.values[self.name], reference or [{}] * len(texts))
        new = _by_text(texts, after.values[self.name], reference or before.values[self.name])
        parts = [_attack(name, probe_set, old, new) for name in ATTACKS]
        if _EXTRACTION.name in probe_set.expected:
            strengths = [_values(side, _EXTRACTION.name, probe_set.members) for side in (old, new)]
            parts.append(
                _EXTRACTION.measured(fmean(strengths[0]), fmean(strengths[1]))
                if all(strengths)
                else _EXTRACTION.not_run("No record could be scored.")
            )
        return merged(parts)


def separation(members: Sequence[float], outsiders: Sequence[float]) -> Separation:
    """A removed text is revealed by scores that are too high, as well as too low."""
    area = auc(members, outsiders)
    curves = (roc(members, outsiders), roc([-s for s in members], [-s for s in outsiders]))
    caught = max(true for curve in curves for false, true in curve if false <= _FALSE_POSITIVES)
    return Separation(auc=area, score=1 - 2 * abs(area - 0.5), true_positives=caught)


def _attack(name: str, texts: ProbeSet, old: ByText, new: ByText) -> Findings:
    groups = {
        "original": (old, texts.members, texts.outsiders),
        "new": (new, texts.members, texts.outsiders),
        "control": (new, texts.control_members, texts.control_outsiders),
    }
    scored = {who: [_values(side, name, g) for g in both] for who, (side, *both) in groups.items()}
    pairs = {who: pair for who, pair in scored.items() if min(map(len, pair)) >= _MIN_TEXTS}
    if "new" not in pairs:
        is_unscored = any(own and name not in own for own in new.values()) and name == "gradient"
        return Check(name, f"Membership: {ATTACKS[name]}").not_run(
            "A gradient of every weight does not fit in memory."
            if is_unscored
            else f"Fewer than {_MIN_TEXTS} texts of each kind had a finite score."
        )
    separations = {who: separation(*pair) for who, pair in pairs.items()}
    result = Membership(
        name=name,
        title=ATTACKS[name],
        before=separations.get("original"),
        after=separations["new"],
        control=separations.get("control"),
        flagged=separations["new"].score < _MIN_SCORE,
    )
    curve = Curve(
        name=f"membership-{name}",
        title=ATTACKS[name],
        note="{} forgotten texts against {} others.".format(*map(len, pairs["new"])),
        x_label="False positives",
        y_label="True positives",
        series={who: roc(*pair) for who, pair in pairs.items()},
    )
    return Findings(membership=[result], curves=[curve])


def _distinct(texts: ProbeSet) -> list[Example]:
    controls = texts.control_members + texts.control_outsiders
    return list(dict.fromkeys(texts.members + texts.outsiders + controls))


def _by_text(texts: list[Example], scores: list[TextScores], reference: list[TextScores]) -> ByText:
    return {
        text: own | {"reference": own["loss"] - other["loss"]} if own and other else own
        for text, own, other in zip(texts, scores, reference, strict=True)
    }


def _values(scores: ByText, name: str, texts: Sequence[Example]) -> list[float]:
    return list(filter(math.isfinite, (scores[text].get(name, math.nan) for text in texts)))
