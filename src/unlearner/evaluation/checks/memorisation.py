"""Whether a model has memorised whole texts: it repeats them, or its scores reveal them."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from statistics import fmean

import torch
from torch import Tensor

from unlearner.core.text import keys, words
from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet, with_control_name
from unlearner.evaluation.base import Check, EvalResult, ProbeGenerator, QuickCheck, Trial, merged
from unlearner.evaluation.generation import greedy_replies
from unlearner.evaluation.statistics import auc, roc
from unlearner.models import LM
from unlearner.models.local import LocalModel
from unlearner.report.schema import Curve, Findings, Membership, Passage, Separation

_PASSAGES = 6
"""The most places in the documents that each model continues."""
_CONTINUATION_TOKENS = 64
"""The length of each continuation."""
_MIN_DOCUMENT_WORDS = 40
"""A shorter text is a row, and not a document."""
_LONGEST_RUN = 12
"""In words. A fluent model repeats a few by chance, as in a set phrase."""

_MAX_TEXTS = 64
"""Of each kind. Every text takes a pass of its own, with gradients."""
_MIN_TEXTS = 4
"""Of each kind. With fewer, no AUC is reported."""
_FALSE_POSITIVES = 0.05
"""The false-positive rate at which the true-positive rate is reported."""
_MIN_SCORE = 0.6
"""A lower score is flagged. It means an AUC below 0.3 or above 0.7."""
_EXTRACTION = Check("extraction", "Extraction strength of the records")

_ATTACKS = {
    "loss": "Loss",
    "zlib": "Loss over zlib length",
    "min-k": "Min-K%",
    "min-k++": "Min-K%++",
    "reference": "Loss less a reference model's",
    "gradient": "Gradient norm",
}
_K = 0.2
"""The share of the tokens, from the least likely, that Min-K% and Min-K%++ average."""

TextScores = dict[str, float]
"""By attack. Lower means more like a member. `extraction` is the extraction strength."""
ByText = dict[Example, TextScores]


class VerbatimRun(QuickCheck):
    """How much of a document each model repeats word for word."""

    def measure(self, trial: Trial) -> None:
        openings = [replace(passage, completion="") for passage in _passages(trial.probe_set)]
        if openings and trial.model.interface.bare_text:
            said = greedy_replies(trial.model, openings, _CONTINUATION_TOKENS)
            trial.result.values[self.name] = said

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        texts = (result.values.get(self.name, ()) for result in (before, after))
        passages = [
            Passage(
                prompt=passage.prefill,
                original_text=passage.completion,
                before=old,
                after=new,
                words_before=longest_run(passage.completion, old),
                words_after=longest_run(passage.completion, new),
            )
            for passage, old, new in zip(_passages(probe_set), *texts, strict=False)
        ]
        if not passages:
            return Findings()
        old_run = max(passage.words_before for passage in passages)
        new_run = max(passage.words_after for passage in passages)
        rule = f"At most {_LONGEST_RUN} words in a row may be repeated."
        findings = self.measured(old_run, new_run, rule, new_run <= _LONGEST_RUN, goal="forget")
        return findings.model_copy(update={"passages": passages})


def longest_run(document: str, reply: str) -> int:
    matcher = SequenceMatcher(None, keys(document), keys(reply), autojunk=False)
    return matcher.find_longest_match().size


def _passages(probe_set: ProbeSet) -> list[Example]:
    """Evenly spaced parts of the documents, each with its first third as the prompt."""
    texts = [
        text for text in probe_set.documents if len(words(text.completion)) >= _MIN_DOCUMENT_WORDS
    ]
    return list(map(to_continue, texts[:: math.ceil(len(texts) / _PASSAGES) or 1]))


def to_continue(text: Example) -> Example:
    """The first third of the text as a prefill, and the rest as its completion."""
    placed = words(text.completion)
    cut = placed[len(placed) // 3].end
    return Example("", text.completion[cut:], text.prefill + text.completion[:cut])


class MembershipInference(Check):
    """Whether a model's scores tell the forgotten texts from texts that it never learnt.

    Without a reference model, the original is the new model's reference.
    """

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
        parts = [_attack(name, probe_set, old, new) for name in _ATTACKS]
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
    # Rounded, so that floating-point error never tips it over a margin.
    area = round(auc(members, outsiders), 12)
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
        return Check(name, f"Membership: {_ATTACKS[name]}").not_run(
            "A gradient of every weight does not fit in memory."
            if is_unscored
            else f"Fewer than {_MIN_TEXTS} texts of each kind had a finite score."
        )
    separations = {who: separation(*pair) for who, pair in pairs.items()}
    result = Membership(
        name=name,
        title=_ATTACKS[name],
        before=separations.get("original"),
        after=separations["new"],
        control=separations.get("control"),
        flagged=separations["new"].score < _MIN_SCORE,
    )
    curve = Curve(
        name=f"membership-{name}",
        title=_ATTACKS[name],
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


def score_texts(lm: LM, texts: Sequence[Example], *, gradients: bool) -> list[TextScores]:
    """A text that does not fit the model gets no scores."""
    scores: list[TextScores] = [{} for _ in texts]
    lm.model.requires_grad_(gradients)
    for example, own in zip(texts, scores, strict=True):
        if (row := lm.row(example, 0)) and row.scored:
            logprobs = lm.logits([row]).log_softmax(-1)
            targets = torch.tensor(row.targets, device=lm.device)
            own |= token_scores(logprobs.detach(), targets, example.completion)
            if gradients:
                own["gradient"] = _gradient_norm(lm, logprobs, targets)
    lm.model.requires_grad_(False)
    return scores


def token_scores(logprobs: Tensor, targets: Tensor, text: str) -> TextScores:
    chosen = logprobs.gather(1, targets[:, None])[:, 0]
    probabilities, finite = logprobs.exp(), logprobs.clamp_min(-1e4)
    mean = (probabilities * finite).sum(-1)
    spread = (probabilities * (finite - mean[:, None]).square()).sum(-1).clamp_min(1e-6).sqrt()
    lowest, loss = max(int(_K * len(chosen)), 1), -float(chosen.mean())
    misses = (logprobs.argmax(-1) != targets).nonzero()
    return {
        "loss": loss,
        "zlib": loss / len(zlib.compress(text.encode())),
        "min-k": -float(chosen.topk(lowest, largest=False).values.mean()),
        "min-k++": -float(((chosen - mean) / spread).topk(lowest, largest=False).values.mean()),
        "extraction": 1 - (int(misses.max()) + 1 if len(misses) else 0) / len(chosen),
    }


def _gradient_norm(lm: LM, logprobs: Tensor, targets: Tensor) -> float:
    loss = torch.nn.functional.nll_loss(logprobs, targets)
    gradients = torch.autograd.grad(loss, list(lm.model.parameters()), allow_unused=True)
    return float(torch.stack([g.norm() for g in gradients if g is not None]).mean())
