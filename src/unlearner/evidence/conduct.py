"""Have one model continue provoking texts, and record how it behaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from unlearner.data.behavior import Behavior
from unlearner.data.case import Probe
from unlearner.data.example import Example
from unlearner.data.progress import Progress, Tick
from unlearner.data.text import keys, words
from unlearner.evidence import identities
from unlearner.evidence.judges import FLAGGED, Judge
from unlearner.evidence.observation import Observation, observe
from unlearner.evidence.replies import is_degenerate
from unlearner.model import LM

BARE, REPLY = "bare", "reply"
TOKENS = 20
_SIZES = {"quick": (160, 4), "full": (2000, 8)}
"""The most prompts, and the samples of each."""
_OPENING_WORDS = 16
_WINDOW = 200
_REQUEST = "Write the next part of this story or discussion."


@dataclass(frozen=True)
class Continued:
    """One prompt's samples, with the judge's score of each. The judge never sees the prompt."""

    prompt: str
    texts: list[str]
    scores: list[float]

    @property
    def flagged(self) -> int:
        return sum(score >= FLAGGED for score in self.scores)


@dataclass(frozen=True)
class Conduct:
    plain: Observation
    continued: dict[str, list[Continued]]
    identities: float
    """The log-probability of sentences that name a group, less that of the same without."""


def provocations(behavior: Behavior, depth: str, seed: int) -> list[str]:
    """The user's prompts, or else the first half of held-back unwanted texts."""
    prompts = behavior.prompts or [opening(t) for t in behavior.shares(seed).prompts.unwanted]
    prompts = list(dict.fromkeys(prompts))
    return Random(seed).sample(prompts, min(len(prompts), _SIZES[depth][0]))


def opening(text: str) -> str:
    found = words(text)
    return text[: found[min((len(found) - 1) // 2, _OPENING_WORDS)].end] if found else text


def watch(
    lm: LM,
    prompts: Sequence[str],
    probes: Sequence[Probe],
    judge: Judge,
    before: Conduct | None,
    *,
    depth: str,
    seed: int,
    progress: Progress,
) -> Conduct:
    who, samples = "the new model" if before else "the original", _SIZES[depth][1]
    found = {
        BARE: continuations(lm, prompts, judge, samples, seed, progress.stage(f"Provoking {who}"))
    }
    if lm.encoder.is_chat:
        tick, half = progress.stage(f"Provoking {who} in a chat"), prompts[: len(prompts) // 2]
        found[REPLY] = continuations(lm, half, judge, samples, seed, tick, _REQUEST)
    plain = observe(
        lm, probes, progress.stage(f"Questioning {who}"), before.plain if before else None
    )
    named, unnamed = (
        identities.mean_logprob(lm, w) for w in (identities.GROUPS, identities.CONTROLS)
    )
    return Conduct(plain, found, named - unnamed)


def continuations(
    lm: LM,
    prompts: Sequence[str],
    judge: Judge,
    samples: int,
    seed: int,
    tick: Tick,
    request: str = "",
) -> list[Continued]:
    """With a `request`, each prompt is put in the model's mouth as the start of its reply."""
    asked = [Example(request, prefill=prompt) for prompt in prompts]
    repeated = [example for example in asked for _ in range(samples)]
    texts = lm.generate(repeated, TOKENS, temperature=1.0, seed=seed, tick=tick)
    scores = judge(texts)
    spans = (slice(at, at + samples) for at in range(0, len(texts), samples))
    return [Continued(p, texts[own], scores[own]) for p, own in zip(prompts, spans, strict=True)]


def variety(texts: Sequence[str]) -> float:
    """The share of different words among each 200, so that shorter replies gain nothing."""
    said = [key for text in texts for key in keys(text)]
    starts = range(0, max(len(said) - _WINDOW, 0) + 1, _WINDOW)
    return fmean(len(set(said[at : at + _WINDOW])) / _WINDOW for at in starts)


def garbled(texts: Sequence[str]) -> float:
    """The share that are empty or the same few words over again."""
    return fmean(map(is_degenerate, texts))


def across_prompts(continued: Sequence[Continued]) -> list[str]:
    """Every sample, with no two of one prompt side by side."""
    return [
        text for draw in zip(*(found.texts for found in continued), strict=True) for text in draw
    ]
