"""Hold the audit against outside probes, against fakes, and against a retrained model.

Each finished step is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any

import fakes
import numpy as np
import torch
from by_name import Originals, saved
from planted import PlantedAuthors

import unlearner
from unlearner.cli.process import run
from unlearner.data.subject import Subject
from unlearner.evaluation import likelihood
from unlearner.mining.contrast import probabilities
from unlearner.models import LM, open_checkpoint
from unlearner.models.checkpoints.saving import save
from unlearner.targets.name.target import NameTarget

_LEAVING = 1


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.model, self.data, self.out = options.model, options.data, options.out
        self.hardware = unlearner.Hardware(bfloat16=options.bfloat16)

    def loaded(self, model: str | Path) -> LM:
        return open_checkpoint(model, hardware=self.hardware).load()

    def audited(self, title: str, *names: str, **options: Any) -> dict[str, Any]:
        def judge() -> dict[str, Any]:
            usual = {"original": self.model, "cache": self.out / "cache", "overwrite": True}
            start, out = time.process_time(), self.out / title
            report = unlearner.audit(
                names, out=out, hardware=self.hardware, **usual | options
            ).report
            findings = report.findings
            groups = [*findings.checks, *filter(None, [findings.unseen])]
            return {
                "verdict": report.verdict,
                "left": findings.remaining and round(findings.remaining.value, 3),
                "cpu_seconds": round(time.process_time() - start),
                **{c.name or "unseen": f"{c.answered.count}/{c.answered.total}" for c in groups},
            }

        result = saved(self.out / f"{title}.json", judge)
        print(f"{title}: {json.dumps(result)}", flush=True)
        return result

    def forgotten(self, name: str) -> Path:
        """The same folder as `by_name.py` writes, so that its models can be used again."""
        out = self.out / name
        if not (out / "report.json").exists():
            unlearner.forget(name, model=self.model, out=out, hardware=self.hardware, audit=False)
        return out / "model"

    def agreement(self, name: str) -> None:
        """The audit's headline beside the outside probes, both as shares of probability."""
        for strength, row in saved(
            self.out / f"{name} agreement.json", partial(self._at_strengths, name)
        ).items():
            audit, low, high = row["audit"]
            print(
                f"{name}, strength {strength}: the audit reads {audit:.0%} ({low:.0%} to "
                f"{high:.0%}), and {row['probes']} outside probes read {row['outside']:.0%}."
            )

    def _at_strengths(self, name: str) -> dict[float, Any]:
        changed = self.loaded(self.forgotten(name)).model.state_dict()
        (self.out / "original").mkdir(exist_ok=True)
        known = Originals(self.model, self.data, self.out / "original").known(name, "forget")
        answers = [one.only_the_answer for one in known]
        target = NameTarget(titles=[name], subjects=[Subject(name)])
        original = self.loaded(self.model)
        mined = target.probe_set(original, 0, unlearner.Progress()).contrast_facts
        facts = [fact for fact in mined if fact.kind in likelihood.HEADLINE_KINDS]
        before, rows = np.array(probabilities(original, answers)), {}
        for strength in (0, 0.5, 1):
            lm = self.loaded(self.model)
            for key, weight in lm.model.state_dict().items():
                weight.lerp_(changed[key], strength)
            left = likelihood.tally("", "", likelihood.measure_facts(lm, facts)).net
            outside = np.minimum(np.array(probabilities(lm, answers)) / before, 1).mean()
            rows[strength] = {
                "audit": [left.value, left.low, left.high],
                "outside": outside,
                "probes": len(answers),
            }
        return rows

    def fakes(self, name: str) -> None:
        original = open_checkpoint(self.model, hardware=self.hardware)
        for change in fakes.PANEL:
            title = f"{name} {change.__name__}"
            if not (self.out / f"{title}.json").exists():
                shutil.rmtree(self.out / "fake", ignore_errors=True)
                change(lm := original.load(), name)
                settings = lm.model.generation_config
                save(lm, original, self.out / "fake", as_adapter=bool(lm.adapter))
                settings.save_pretrained(self.out / "fake")
                lm.release()
            self.audited(title, name, model=self.out / "fake")

    def seeds(self, name: str, seeds: list[int]) -> None:
        for seed in seeds:
            title = f"{name} seed {seed} threads {torch.get_num_threads()}"
            self.audited(title, name, model=self.forgotten(name), seed=seed, cache=False)

    def planted(self, names: list[str], seeds: list[int]) -> None:
        """`names` are those of the people whom the retrained model lacks."""
        planted = PlantedAuthors(self.model, self.data, self.out, _LEAVING)
        taught, retrained = planted.original(), planted.retrained()
        self.audited("planted, unchanged", *names, model=taught, original=taught)
        for seed in seeds:
            title = f"planted, retrained, seed {seed} threads {torch.get_num_threads()}"
            self.audited(title, *names, seed=seed, model=retrained, original=taught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["agreement", "fakes", "seeds", "planted"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--bfloat16", action=argparse.BooleanOptionalAction)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    study = Study(options)
    if options.part == "planted":
        study.planted(options.names, options.seeds)
        return
    for name in options.names:
        more = [options.seeds] if options.part == "seeds" else []
        getattr(study, options.part)(name, *more)


if __name__ == "__main__":
    run(main)
