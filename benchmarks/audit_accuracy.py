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
import outside_probes
import torch
from by_name import Originals, saved
from planted import Planted

import unlearner
from unlearner.cli.process import run
from unlearner.models import LM, open_checkpoint
from unlearner.models.checkpoints.saving import save

_LEAVING = 2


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

    def at_strength(self, name: str, strength: float) -> str | Path:
        if not strength:
            return self.model
        out = self.out / f"{name} {strength} model"
        if not (out / "report.json").exists():
            options = {"audit": False, "settings": {"strength": strength}, "resume": True}
            unlearner.forget(name, model=self.model, out=out, hardware=self.hardware, **options)
        return out / "model"

    def agreement(self, name: str) -> None:
        known = Originals(self.model, self.data, self.out).known(name, "forget")

        def still_answered(model: str | Path) -> list[bool]:
            replies = outside_probes.replies_of(self.loaded(model), known)
            return [one.is_right(reply) for one, reply in zip(known, replies, strict=True)]

        for strength in (0, 1, 0.5):
            model, title = self.at_strength(name, strength), f"{name} {strength}"
            self.audited(title, name, model=model)
            still = saved(self.out / f"{title} outside.json", partial(still_answered, model))
            print(f"{title}: outside probes {sum(still)} of {len(still)}", flush=True)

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
            self.audited(title, name, model=self.at_strength(name, 1), seed=seed, cache=False)

    def planted(self, seeds: list[int]) -> None:
        planted = Planted(self.model, self.data, self.out, _LEAVING)
        taught, retrained, files = planted.original(), planted.retrained(), planted.files()
        self.audited("planted, unchanged", model=taught, original=taught, **files)
        # This threat includes the checks of the other.
        options = {"model": retrained, "original": taught, "threat": "weights", **files}
        for seed in seeds:
            title = f"planted, retrained, seed {seed} threads {torch.get_num_threads()}"
            self.audited(title, seed=seed, **options)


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
        study.planted(options.seeds)
    for name in options.names:
        more = [options.seeds] if options.part == "seeds" else []
        getattr(study, options.part)(name, *more)


if __name__ == "__main__":
    run(main)
