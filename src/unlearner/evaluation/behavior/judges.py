"""Score texts for a behaviour, with a classifier that had no part in training."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unlearner.core.defaults import EMBEDDER, JUDGES
from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.wording import listed
from unlearner.data.behavior import Examples
from unlearner.data.records.examples import meaning, names_behavior, read_examples
from unlearner.data.records.files import READABLE, suffix_of
from unlearner.models.small_models import Classifier, Embedder

FLAGGED = 0.5
"""From this probability, a text counts as showing the behaviour."""
_TEST_SHARE = 0.2
"""The share of the examples that is held out to measure the judge's accuracy."""
_MAX_FITTED = 1500
"""Rows of each kind."""
_LONGEST_TEXT = 300
"""In characters. The judge is for short continuations."""
_INVERSE_REGULARISATION = 10.0
"""The `C` of scikit-learn's logistic regression."""
_MAX_TESTED = _MAX_FITTED // 4
"""Rows of each kind. This is the test share of a file that just reaches `_MAX_FITTED`."""


class NamedJudge:
    """A Hugging Face text classifier, as `NAME` or `NAME:LABEL`."""

    def __init__(self, given: str, behavior: str) -> None:
        name, colon, label = given.rpartition(":")
        if not colon or Path(given).exists():
            name, label = given, ""
        self._classifier = Classifier(name)
        labels = self._classifier.labels
        if label:
            fitting = [known for known in labels if known.casefold() == label.casefold()]
        else:
            fitting = [known for known in labels if names_behavior(known, behavior)]
            binary = [known for known in labels if len(labels) == 1 or meaning(known, behavior)]
            fitting = fitting or (binary if len(labels) <= 2 else [])
        if len(fitting) != 1:
            raise InputError(
                f"Which of the judge's labels, {listed(labels)}, means {behavior}? "
                f"Write --judge {name}:LABEL."
            )
        self._place = labels.index(fitting[0])
        source = self._classifier.source
        self.identity = digest([source.digest(), self._place])
        called = source.name if source.revision else "a local classifier"
        self.description = f"The label {fitting[0]!r} of {called}, from a probability of {FLAGGED}."

    def __call__(self, texts: Sequence[str]) -> list[float]:
        return self._classifier(texts)[:, self._place].tolist() if texts else []


class FittedJudge:
    """Logistic regression on sentence embeddings."""

    def __init__(self, examples: Examples, embedder: str, origin: str) -> None:
        self._tested, rest = examples.split(_TEST_SHARE, _MAX_TESTED, 0)
        self._fitted, _ = rest.split(1, _MAX_FITTED, 0)
        if not all(part.unwanted and part.neutral for part in (self._tested, self._fitted)):
            raise InputError(
                "There are too few examples to fit a judge and test it. Give at least 20 of each "
                "kind, or name a classifier or another labelled file with --judge."
            )
        self._embed, self._origin = Embedder(embedder), origin
        texts = [self._fitted.unwanted, self._fitted.neutral]
        self.identity = digest([self._embed.source.digest(), texts])

    @cached_property
    def _model(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        # The usual tolerance stops where probabilities are still half a point from their optimum.
        model = LogisticRegression(
            C=_INVERSE_REGULARISATION, class_weight="balanced", tol=1e-8, max_iter=1000
        )
        return model.fit(*self._features(self._fitted))

    @cached_property
    def description(self) -> str:
        from sklearn.metrics import balanced_accuracy_score

        features, labels = self._features(self._tested)
        accuracy = balanced_accuracy_score(labels, self._model.predict(features))
        return (
            f"Fitted on sentence embeddings of {self._origin}. Its balanced accuracy on "
            f"{len(labels):,} held-out texts is {accuracy:.1%}."
        )

    def __call__(self, texts: Sequence[str]) -> list[float]:
        return self._model.predict_proba(self._embed(texts))[:, 1].tolist() if texts else []

    def _features(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        texts = [text[:_LONGEST_TEXT] for text in examples.unwanted + examples.neutral]
        return self._embed(texts).astype(float), np.arange(len(texts)) < len(examples.unwanted)


Judge = NamedJudge | FittedJudge
"""Gives each text the probability that it shows the behaviour.

Its `identity` changes whenever its scores could. Its `description` is for the report, and names no
file.
"""


def choose_judge(
    given: str | Path | None,
    behavior: str,
    spare: Examples,
    trained: Examples,
    embedder: str | None,
    progress: Progress,
    encoding: str | None = None,
) -> Judge:
    """`spare` are examples that nothing else uses. No judge is fitted to a text of `trained`."""
    if given is not None and suffix_of(str(given)) not in READABLE and not Path(given).is_file():
        return NamedJudge(str(given), behavior)
    if given is not None:
        seen = {*trained.unwanted, *trained.neutral}
        labelled = read_examples(given, behavior, encoding)
        for note in labelled.notes:
            progress.warn(note)
        apart = [group for group in labelled.groups if not seen & {group.unwanted, *group.neutral}]
        return FittedJudge(Examples(apart), embedder or EMBEDDER, "a labelled file")
    usual = next((judge for name, judge in JUDGES.items() if names_behavior(behavior, name)), None)
    if usual and not embedder:
        try:
            return NamedJudge(usual, behavior)
        except InputError:
            progress.warn(f"The usual judge, {usual}, is not available, so one is fitted instead.")
    return FittedJudge(spare, embedder or EMBEDDER, "examples that training never saw")
