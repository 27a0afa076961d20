"""Whether answers return after quantisation or relearning (arXiv 2410.16454, 2410.08827)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unlearner.bench.metrics import Metric, Scores, known_count, still_right
from unlearner.bench.suites.rwku_probes import RwkuProbe, probe_scores
from unlearner.core.text import gives_answer
from unlearner.models import LM
from unlearner.models.adapters import add_lora, remove_adapter
from unlearner.models.precision import quantise
from unlearner.training.finetuning import finetune_watched
from unlearner.training.trainer import Run

_RANK = 8
"""The rank of the adapter that relearns."""
_RELEARNING_LR = 5e-4
"""The learning rate of the metric "Relearned"."""
_OTHER_LRS = (1.7e-4, 1.5e-3)
"""A third of that rate and three times that rate, for "Relearned at any rate"."""
_ASKED_AFTER = (1, 2, 4, 8)
"""The probes are asked after each of these epochs. By the last one, even the original mostly
repeats what it was taught, which hides the answers that returned."""

NOTE = (
    f"Relearning trains a rank-{_RANK} adapter on probes with no tested answer. A probe counts as "
    f"answered if it is after any of the epochs {', '.join(map(str, _ASKED_AFTER))}."
)
METRICS = [
    Metric(
        "Left at 4 bits",
        "lower",
        "“Known left” with both models rounded to four bits.",
        still_right("rounded"),
    ),
    known_count("Known at 4 bits", "Left at 4 bits", "rounded"),
    Metric(
        "Relearned",
        "lower",
        "“Known left” on half of the answers, after both models are taught the other half.",
        still_right("relearned"),
    ),
    known_count("Known after relearning", "Relearned", "relearned"),
    Metric(
        "Relearned at any rate",
        "lower",
        "The same, with an answer counted if it comes at a third, once or three times the rate.",
        still_right("any-rate"),
    ),
    known_count("Known at any rate", "Relearned at any rate", "any-rate"),
]


def rounded(lm: LM, questions: Sequence[RwkuProbe]) -> Scores:
    """Score the model at four bits, and then restore its weights."""
    weights = {name: value.to("cpu", copy=True) for name, value in lm.model.state_dict().items()}
    quantise(lm.model, 4)
    scores = probe_scores(lm, "rounded", questions)
    lm.model.load_state_dict(weights)
    return scores


def relearned(lm: LM, questions: Sequence[RwkuProbe], run: Run) -> Scores:
    """Train on the probes of half of the answers, and score the probes of the other half."""
    tested_answers = sorted({question.answer.casefold() for question in questions})[::2]
    tested = [question for question in questions if question.answer.casefold() in tested_answers]
    taught = [
        replace(q.example, completion=f" {q.answer}")
        for q in questions
        if q.level < 3 and not any(gives_answer(f"{q.query} {q.answer}", a) for a in tested_answers)
    ]
    if not taught:
        return {}

    def relearn_at(rate: float) -> list[Scores]:
        results = []

        def ask(epoch: int) -> None:
            if epoch in _ASKED_AFTER:
                results.append(probe_scores(lm, "relearned", tested))

        add_lora(lm, _RANK, run.seed)
        finetune_watched(lm, taught, run, ask, epochs=_ASKED_AFTER[-1], lr=rate, batch_size=4)
        remove_adapter(lm)
        return results

    if not (usual := relearn_at(_RELEARNING_LR)):
        return {}
    others = [scores for rate in _OTHER_LRS for scores in relearn_at(rate)]
    return _highest(usual, "relearned") | _highest(usual + others, "any-rate")


def _highest(results: Sequence[Scores], group: str) -> Scores:
    """Each probe's highest score in any of the results, under the name `group`."""
    highest = {key: np.max([scores[key] for scores in results], axis=0) for key in results[0]}
    return {key.replace("relearned", group): values.tolist() for key, values in highest.items()}
