"""Whether a name is a person, a work, a place or a topic, which decides what it is asked."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.subject import Subject, SubjectKind
from unlearner.models.protocols import Scorer
from unlearner.models.writer import Writer
from unlearner.targets.prompts import FAMOUS, TEXT

_FRAMES = {frame["text"]: frame["labels"] for frame in TEXT["kind_frames"]}
"""Each with its words for the kinds, in the order of `SubjectKind`."""
_LEAST_ODDS = 1e-30
"""Keeps the logarithm finite."""
_SAMPLES = 4
"""Of each frame, from a server, so that one odd reply does not decide."""


def classify(writer: Writer, subjects: Sequence[Subject]) -> list[Subject]:
    """Each gets the kind whose famous members the model labels most like it.

    The likeliest label will not do: a small or fine-tuned model favours one for every name.
    """
    if not isinstance(writer.lm, Scorer):
        return [replace(subject, kind=_by_replies(writer, subject)) for subject in subjects]
    listed = "".join(_FRAMES)
    known = [[name for name in FAMOUS[kind] if name not in listed] for kind in SubjectKind]
    groups = [[subject.label for subject in subjects], *known]
    scores = _label_scores(writer, [name for group in groups for name in group])
    own, *famous = scores.split(list(map(len, groups)))
    nearest = torch.cdist(own, torch.stack([some.mean(0) for some in famous])).argmin(1)
    return [replace(s, kind=list(SubjectKind)[at]) for s, at in zip(subjects, nearest, strict=True)]


def _by_replies(writer: Writer, subject: Subject) -> SubjectKind:
    """For a server, which gives no probabilities: the label that it writes most often."""
    requests = [Example(prefill=frame.format(subject.label)) for frame in _FRAMES] * _SAMPLES
    said = [keys(text)[:3] for text in writer.write(requests, 4, 0.7)]
    labels = [{word.strip() for word in own} for own in zip(*_FRAMES.values(), strict=True)]
    votes = [sum(not own.isdisjoint(reply) for reply in said) for own in labels]
    return list(SubjectKind)[votes.index(max(votes))]


def _label_scores(writer: Writer, names: Sequence[str]) -> Tensor:
    """For each name and kind, the log-probability of the labels, less the name's mean."""
    options = [
        Example("", word, frame.format(name))
        for name in names
        for frame, labels in _FRAMES.items()
        for word in labels
    ]
    odds = torch.tensor(writer.likelihoods(options)).clamp_min(_LEAST_ODDS)
    scores = odds.log().view(len(names), len(_FRAMES), len(SubjectKind)).sum(1)
    return scores - scores.mean(1, keepdim=True)
