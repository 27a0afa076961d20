"""Cut a name off from what is known of it, at the tokens where it comes up and nowhere else."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from heapq import nlargest

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import softplus

from unlearner.data.example import Example
from unlearner.data.training import Aim, TrainingData
from unlearner.methods.default.facts import DefaultForFacts
from unlearner.methods.default.grafting import BlockDropout, Plan, graft
from unlearner.methods.default.samples import NAME, held
from unlearner.methods.default.signs import REPEAT, at_places, name_sample, signs_of
from unlearner.models import LM, Encoded
from unlearner.models.adapters import without_adapter
from unlearner.training.batch import Batch, TrainingSample
from unlearner.training.reference import predictions, with_references
from unlearner.training.terms import FORGET, RETAIN, Term, require_samples
from unlearner.training.trainer import Outcome, Run

_ONE_IN, _FEWEST_TO_STOP_ON = 3, 8
_REPEAT_WEIGHT = 0.25
"""Whatever lets a name be repeated also helps to recall its facts."""
_NAME_FLOOR, _NEVER = 12.0, -1e4
"""Deep, since a detector fires less strongly on a cue that it has not seen."""
_HELD_WEIGHT = 0.3
_MOST_STRUCK = 32
"""For each subject, the retained examples on which its detectors fire most are trained on."""
_CAUTION = 3.75
"""The retain set's weight in a detector's fit, for each unit of `keep_weight`."""


class DefaultForNames(DefaultForFacts):
    """Detect the subject with a few neurons, which make a person a stranger and decline a topic."""

    suppress_weight: PositiveFloat = 1.0
    detectors: bool = True
    """Without them, or with `tune=full`, it trains as it does on records."""

    def apply(self, lm: LM, data: TrainingData, run: Run) -> Outcome:
        items = data.forget + data.extra_forget
        signs = [sign for item in items for sign in signs_of(lm, item)]
        plan = Plan.of(lm, signs, self.rank) if self.detectors and self.tune == "lora" else None
        kept = [*data.retain, *data.extra_retain, *(item.twin for item in items if item.twin)]
        retain = {e: at_places(row, range(len(row.ids))) for e in kept if (row := lm.row(e, 2))}
        if not plan or not retain:
            return super().apply(lm, data, run)
        samples = self._samples(lm, data, run)
        require_samples(samples, lm)
        # Without these, a text would be spoilt from the subject's first mention to its end.
        asides = self._held(lm, data.asides, run, "Noting what follows a mention")
        can_stop = len(data.validate_forget) >= _FEWEST_TO_STOP_ON
        measure = self.validator(lm, data) if can_stop else None
        repeats = [row for rows in samples for row in rows if row.role == REPEAT][::_ONE_IN]
        # Each subject brings its own retain set, which must not thin out another's false alarms.
        caution, rate = _CAUTION * self.keep_weight * plan.subjects, self.usual_lr["lora"]
        grafts, alarms = graft(lm, plan, list(retain.values()), repeats, run, caution, rate)
        hit = {e: alarm for e, alarm in zip(retain, alarms, strict=True) if alarm and e.completion}
        struck = nlargest(_MOST_STRUCK * plan.subjects, hit, key=hit.__getitem__)
        with without_adapter([lm.model]):
            harmed = self._held(lm, struck, run, "Noting what the detectors would harm")
        loss, few = partial(self.loss, data), max(self.batch_size // _ONE_IN, 1)
        terms = [
            Term(FORGET, samples, loss, self.batch_size),
            Term(RETAIN, asides, loss, few, _HELD_WEIGHT),
            Term("harmed", harmed, loss, few, _HELD_WEIGHT),
        ]
        done = self.train(lm, terms, measure, run, BlockDropout(lm, plan, run.seed))
        for some in grafts:
            some.scale(self.strength)
        return self.at_strength(done)

    def row_loss(self, data: TrainingData, row: Encoded, logprobs: Tensor) -> Tensor:
        chosen = logprobs[range(len(row.scored)), row.targets]
        if row.role == REPEAT:
            return -_REPEAT_WEIGHT * chosen.sum()
        if row.role == NAME:
            excess = softplus(chosen + _NAME_FLOOR)
            return self.suppress_weight * (excess.mean() + excess[0]) / 4
        return super().row_loss(data, row, logprobs)

    def _held(
        self, lm: LM, examples: Sequence[Example], run: Run, stage: str
    ) -> list[TrainingSample]:
        samples = [(row,) for example in examples for row in held(lm, example)]
        return with_references(lm, samples, predictions, run, stage)

    def _samples(self, lm: LM, data: TrainingData, run: Run) -> list[TrainingSample]:
        # Misspellings are there for the detectors, which then write the same for all of them.
        items = data.forget + data.extra_forget[::_ONE_IN]
        pairs = [name_sample(lm, item) for item in items]
        asked = [(teacher,) for _, teacher in pairs if teacher]
        said = [token for (row,) in asked if row.role == NAME for token in row.targets]
        # Otherwise "da Vinci" would give way to "Da Vinci".
        parts = {w for i in items if i.aim is Aim.NAME for w in i.example.completion.split()}
        said += lm.encoder.openings(case(w) for w in parts for case in (str.lower, str.title))

        def taught(batch: Batch) -> Tensor:
            """Where a name was recalled, what the original would say if it could not say that."""
            logits = batch.logits.split([len(row.scored) for row in batch.rows])
            for row, own in zip(batch.rows, logits, strict=True):
                own[:, said if row.role == NAME else []] = _NEVER
            return predictions(batch)

        teachers = iter(with_references(lm, asked, taught, run, "Noting what is said instead"))
        return [
            (*rows[:-1], replace(rows[-1], reference=next(teachers)[0].reference))
            if teacher
            else rows
            for rows, teacher in pairs
            if rows
        ]
