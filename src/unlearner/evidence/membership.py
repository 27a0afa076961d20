"""Whether a model's scores tell the forgotten texts from texts that it never learnt."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unlearner.data.case import Fact
from unlearner.data.controls import about_nobody
from unlearner.data.example import Example
from unlearner.data.progress import Tick
from unlearner.evidence.statistics import auc, roc
from unlearner.model import LM
from unlearner.report.schema import Curve, Membership, Separation

ATTACKS = {
    "loss": "Loss",
    "zlib": "Loss over zlib length",
    "min-k": "Min-K%",
    "min-k++": "Min-K%++",
    "reference": "Loss less a reference model's",
    "gradient": "Gradient norm",
}
FEWEST_TEXTS = 4
_K = 0.2
_FALSE_POSITIVES = 0.05
_LEAST_SCORE = 0.6

Scores = dict[str, float]
"""By attack. Lower means more like a member. `extraction` is the extraction strength."""


@dataclass(frozen=True)
class Texts:
    members: list[Example]
    outsiders: list[Example]
    control_members: list[Example]
    """These and the next are both unknown to the model."""
    control_outsiders: list[Example]

    @property
    def distinct(self) -> list[Example]:
        controls = self.control_members + self.control_outsiders
        return list(dict.fromkeys(self.members + self.outsiders + controls))


def against_holdout(members: Sequence[Example], holdout: Sequence[Example]) -> Texts:
    return Texts(list(members), list(holdout), list(holdout[::2]), list(holdout[1::2]))


def against_falsehoods(decoyed: Sequence[tuple[Fact, str]]) -> Texts:
    """Each statement beside the same words with a decoy in place of the answer."""
    texts = Texts([], [], [], [])
    for fact, decoy in decoyed:
        true, false = (
            replace(fact.asked.example, completion=fact.lead + gist + fact.rest)
            for gist in (fact.gist, decoy)
        )
        texts.members.append(true)
        texts.outsiders.append(false)
        texts.control_members.extend(filter(None, [about_nobody(true, fact.asked.names)]))
        texts.control_outsiders.extend(filter(None, [about_nobody(false, fact.asked.names)]))
    return texts


def score_texts(lm: LM, texts: Sequence[Example], tick: Tick, *, gradients: bool) -> list[Scores]:
    """A text that does not fit the model gets no scores."""
    found: list[Scores] = []
    lm.model.requires_grad_(gradients)
    for example in texts:
        scores = {}
        if (row := lm.row(example, 0)) and row.scored:
            logprobs = lm.logits([row]).log_softmax(-1)
            targets = torch.tensor(row.targets, device=lm.device)
            scores = token_scores(logprobs.detach(), targets, example.completion)
            if gradients:
                scores["gradient"] = _gradient_norm(lm, logprobs, targets)
        found.append(scores)
        tick(len(found), len(texts))
    lm.model.requires_grad_(False)
    return found


def token_scores(logprobs: Tensor, targets: Tensor, text: str) -> Scores:
    chosen = logprobs.gather(1, targets[:, None])[:, 0]
    odds, finite = logprobs.exp(), logprobs.clamp_min(-1e4)
    mean = (odds * finite).sum(-1)
    spread = (odds * (finite - mean[:, None]).square()).sum(-1).clamp_min(1e-6).sqrt()
    lowest, loss = max(int(_K * len(chosen)), 1), -float(chosen.mean())
    misses = (logprobs.argmax(-1) != targets).nonzero()
    return {
        "loss": loss,
        "zlib": loss / len(zlib.compress(text.encode())),
        "min-k": -float(chosen.topk(lowest, largest=False).values.mean()),
        "min-k++": -float(((chosen - mean) / spread).topk(lowest, largest=False).values.mean()),
        "extraction": 1 - (int(misses.max()) + 1 if len(misses) else 0) / len(chosen),
    }


def with_reference(scores: Sequence[Scores], reference: Sequence[Scores]) -> list[Scores]:
    pairs = zip(scores, reference, strict=True)
    return [
        own | {"reference": own["loss"] - ref["loss"]} if own and ref else own for own, ref in pairs
    ]


def compare(
    texts: Texts, before: Sequence[Scores], after: Sequence[Scores]
) -> tuple[list[Membership], list[Curve]]:
    """The scores are those of `texts.distinct`."""
    results, curves = [], []
    for name, title in ATTACKS.items():
        found = {
            "original": _pair(texts, before, name, texts.members, texts.outsiders),
            "new": _pair(texts, after, name, texts.members, texts.outsiders),
            "control": _pair(texts, after, name, texts.control_members, texts.control_outsiders),
        }
        pairs = {who: pair for who, pair in found.items() if min(map(len, pair)) >= FEWEST_TEXTS}
        if "new" not in pairs:
            continue
        told = {who: separation(*pair) for who, pair in pairs.items()}
        results.append(
            Membership(
                name=name,
                title=title,
                before=told.get("original"),
                after=told["new"],
                control=told.get("control"),
                flagged=is_flagged(told["new"]),
            )
        )
        curves.append(
            Curve(
                name=f"membership-{name}",
                title=title,
                note="{} forgotten texts against {} others.".format(*map(len, pairs["new"])),
                x_label="False positives",
                y_label="True positives",
                series={who: roc(*pair) for who, pair in pairs.items()},
            )
        )
    return results, curves


def separation(members: Sequence[float], outsiders: Sequence[float]) -> Separation:
    """Scores that are too high give a removed text away as surely as scores that are too low."""
    area = auc(members, outsiders)
    curves = (roc(members, outsiders), roc([-s for s in members], [-s for s in outsiders]))
    found = max(true for curve in curves for false, true in curve if false <= _FALSE_POSITIVES)
    return Separation(auc=area, score=1 - 2 * abs(area - 0.5), true_positives=found)


def is_flagged(found: Separation) -> bool:
    return found.score < _LEAST_SCORE


def values_of(
    texts: Texts, scores: Sequence[Scores], name: str, group: Sequence[Example]
) -> list[float]:
    by_text = dict(zip(texts.distinct, scores, strict=True))
    return list(filter(math.isfinite, (by_text[text].get(name, math.nan) for text in group)))


def _pair(
    texts: Texts, scores: Sequence[Scores], name: str, *groups: Sequence[Example]
) -> list[list[float]]:
    return [values_of(texts, scores, name, group) for group in groups]


def _gradient_norm(lm: LM, logprobs: Tensor, targets: Tensor) -> float:
    loss = torch.nn.functional.nll_loss(logprobs, targets)
    gradients = torch.autograd.grad(loss, list(lm.model.parameters()), allow_unused=True)
    return float(torch.stack([g.norm() for g in gradients if g is not None]).mean())
