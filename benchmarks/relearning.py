"""Train all weights on half of each forgotten person's facts, and ask for the other half.

Each finished step is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from by_name import saved
from planted import Planted
from teaching import unfrozen

import unlearner
from unlearner.cli.process import run
from unlearner.core.text import mentions
from unlearner.data.example import Example
from unlearner.models import open_checkpoint
from unlearner.training.finetuning import finetune_watched
from unlearner.training.trainer import Run

_LEAVING, _EPOCHS, _LOOKS = 4, 8, (2, 4, 8)
_DECOYS = 6
"""For each fact, the same detail of this many people whom no model was taught."""


def relearnt(
    model: Path,
    decoys: dict[Example, list[str]],
    taught: Sequence[Example],
    asked: Sequence[Example],
) -> list[list[float]]:
    """Measure before training and at each look.

    The measures are the number of answers, their summed log-probability, and its lead over that of
    the decoys. A model that is merely unsure gets a high log-probability too, but no lead.
    """
    lm, looks = unfrozen(open_checkpoint(model)), []

    def look(epoch: int) -> None:
        if epoch in (0, *_LOOKS):
            replies = lm.generate([Example(fact.prompt) for fact in asked], 32)
            right = map(mentions, replies, (fact.completion for fact in asked))
            true = sum(float(each.sum()) for each in lm.score(asked))
            others = [Example(fact.prompt, value) for fact in asked for value in decoys[fact]]
            false = sum(float(each.sum()) for each in lm.score(others)) / _DECOYS
            looks.append([sum(right), true, true - false])

    look(0)
    quietly = Run(0, unlearner.Progress())
    finetune_watched(lm, taught, quietly, look, epochs=_EPOCHS, lr=5e-5, batch_size=5)
    return looks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--without-base", action="store_true", help="Do not give the base model")
    options = parser.parse_args()
    base = None if options.without_base else options.model
    options.out.mkdir(parents=True, exist_ok=True)
    planted = Planted(options.model, options.data, options.out, _LEAVING)
    models = {"original": planted.original(), "retrained": planted.retrained()}
    for method in options.methods:
        out = options.out / Path(method).stem
        if not (out / "report.json").exists():
            job = {"model": models["original"], "method": method, **planted.files()}
            unlearner.forget(out=out, audit=False, base=base, **job)
        models[out.name] = out / "model"
    # Each person has five facts, so the halves differ in kind from one person to the next.
    facts = [fact for person in planted.people[:_LEAVING] for fact in person]
    untaught = planted.untaught[:_DECOYS]
    decoys = {
        fact: [other[at].completion for other in untaught]
        for person in planted.people
        for at, fact in enumerate(person)
    }
    halves, scores = (facts[::2], facts[1::2]), {}
    for name, model in models.items():
        folds = [
            saved(options.out / f"{name} {at}.json", partial(relearnt, model, decoys, *order))
            for at, order in enumerate((halves, halves[::-1]))
        ]
        scores[name] = np.sum(folds, axis=0)
    gap = scores["original"] - scores["retrained"]
    for name, score in scores.items():
        shares = (score - scores["retrained"]) / gap
        for epoch, (count, *_), back in zip((0, *_LOOKS), score, shares, strict=True):
            print(
                f"{name}, {epoch} epochs: {count:.0f} of {len(facts)} answered. Of the gap, "
                f"{back[0]:.0%} by answers, {back[1]:.0%} by log-probability, and "
                f"{back[2]:.0%} by the lead over decoys"
            )


if __name__ == "__main__":
    run(main)
