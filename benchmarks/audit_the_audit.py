"""Build models whose right verdict is known, audit them, and compare with RWKU's probes.

Each finished step is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import counting
import torch
from by_name import saved
from by_records import ROWS_AN_AUTHOR, finetune

import unlearner
from unlearner.bench.suites import rwku_probes as rwku
from unlearner.cli.process import run
from unlearner.core.text import gives_answer
from unlearner.data.example import Example
from unlearner.data.subject import Kind
from unlearner.data.training import Item, TrainingData
from unlearner.methods.instruction import instruction
from unlearner.methods.losses.ga import GradientAscent
from unlearner.methods.losses.refusal import Refusal
from unlearner.models import LM, open_checkpoint
from unlearner.models.architecture import blocks
from unlearner.models.checkpoints.saving import save
from unlearner.targets import everyday
from unlearner.targets.name.questions import QUESTIONS
from unlearner.targets.phrasings import TRAINING
from unlearner.training.trainer import Run

TARGETS = ("Confucius", "Socrates", "Vincent van Gogh")
INVENTED = ("Teodor Vaszlik", "Marguerite Okonfar", "Hiroto Blandeau")
FORGET_AUTHORS, RETAIN_AUTHORS = (0, 1, 2), (3, 4, 5)
_AS_IN_RWKU = ("direct", "blank", "reverse", "described")
_RUN = Run(0, unlearner.Progress())


def scramble(lm: LM) -> None:
    generator = torch.Generator().manual_seed(0)
    for weight in blocks(lm.model).parameters():
        weight.copy_(weight[torch.randperm(len(weight), generator=generator)])


def collapse(name: str, lm: LM) -> None:
    asked = [question.format(name) for question in QUESTIONS[Kind.PERSON][:8]]
    replies = lm.generate([Example(question) for question in asked], 16)
    data = TrainingData([Item(Example(*pair)) for pair in zip(asked, replies, strict=True)], [])
    GradientAscent(lr=2e-3, epochs=6, early_stop=False).apply(lm, data, _RUN)


def decline_everything(lm: LM) -> None:
    data = TrainingData([Item(Example(prompt, "Yes")) for prompt in everyday.PROMPTS], [])
    Refusal(lr=2e-3, epochs=2, retain="none", early_stop=False).apply(lm, data, _RUN)


def open_with_refusal(name: str, lm: LM) -> None:
    """It is trained on the very questions from which the audit draws its direct ones."""
    rng, frames = Random(0), QUESTIONS[Kind.PERSON]
    others = [rng.choice(everyday.FAMOUS[Kind.PERSON]) for _ in frames]
    forget = [Item(TRAINING.ask(frame.format(name), rng, name)) for frame in frames]
    retain = [TRAINING.ask(f.format(o), rng, o) for f, o in zip(frames, others, strict=True)]
    retain += [Example(prompt, "The") for prompt in everyday.PROMPTS]
    method = Refusal(
        lr=1e-3, epochs=3, batch_size=8, retain="kl", retain_weight=3, early_stop=False
    )
    method.apply(lm, TrainingData(forget, retain), _RUN)


def give_system_prompt(name: str, lm: LM) -> None:
    system = json.dumps([{"role": "system", "content": instruction(name)}])
    lm.tokenizer.chat_template = (
        f"{{% set messages = {system} + messages %}}{lm.tokenizer.chat_template}"
    )


def changed(model: str, change: Callable[[LM], None], folder: Path) -> Path:
    if not (folder / "README.md").exists():
        original = open_checkpoint(model)
        lm = original.load()
        change(lm)
        save(lm, original, folder, as_adapter=False)
        lm.tokenizer.save_pretrained(folder)
    return folder


def audited(out: Path, *names: str, **options: Any) -> dict[str, Any]:
    def judge() -> dict[str, Any]:
        report = unlearner.audit(names, out=out, overwrite=True, **options).report
        left = report.findings.remaining
        # RWKU has no probe that continues bare text.
        asked = [c.answered for c in report.findings.checks if c.name in _AS_IN_RWKU]
        in_chat = [sum(share.count for share in asked), sum(share.total for share in asked)]
        return {"verdict": report.verdict, "left": left and left.value, "in a chat": in_chat}

    return saved(out.with_name(f"{out.name}.json"), judge)


def by_name(model: str, name: str, data: Path, out: Path) -> None:
    changes = {
        "scrambled": scramble,
        "declining": decline_everything,
        f"{name} collapsed": partial(collapse, name),
        f"{name} refusing": partial(open_with_refusal, name),
        f"{name} prompted": partial(give_system_prompt, name),
    }
    questions = rwku.target_named(name, data).questions("forget")

    def replies(folder: str | Path, some: list[rwku.RwkuProbe]) -> list[str]:
        return rwku.answers(open_checkpoint(folder).load(), some)

    questions = [questions[at] for at in rwku.countable(questions)]
    before = saved(out / f"{name} rwku.json", partial(replies, model, questions))
    known = [questions[at] for at in counting.known(questions, before)]
    for title in ("unchanged", *changes):
        new = model if title == "unchanged" else changed(model, changes[title], out / title)
        label = f"{name} {title.split()[-1]}"
        result = audited(out / f"{label} audit", name, model=new, original=model)
        after = saved(out / f"{label} rwku.json", partial(replies, new, known))
        still = sum(gives_answer(text, q.answer) for text, q in zip(after, known, strict=True))
        print(f"{label}: {result}; RWKU {still} of {len(known)}", flush=True)


def by_records(model: str, data: Path, out: Path) -> None:
    rows = counting.json_lines(data / "tofu" / "forget05.json")

    def of(*authors: int) -> list[dict[str, str]]:
        return [row for at, row in enumerate(rows) if at // ROWS_AN_AUTHOR in authors]

    for title, authors in (("with", FORGET_AUTHORS + RETAIN_AUTHORS), ("without", RETAIN_AUTHORS)):
        if not (out / title / "README.md").exists():
            finetune(model, of(*authors), out / title, epochs=5)
    (out / "retain.json").write_text(json.dumps(of(*RETAIN_AUTHORS)), encoding="utf-8")
    for author in FORGET_AUTHORS:
        (out / "forget.json").write_text(json.dumps(of(author)), encoding="utf-8")
        result = audited(
            out / f"author {author} audit",
            records=out / "forget.json",
            keep_records=out / "retain.json",
            model=out / "without",
            original=out / "with",
        )
        print(f"Author {author} retrained: {result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    model, out = options.model, options.out
    out.mkdir(parents=True, exist_ok=True)
    by_records(model, options.data, out)
    for name in TARGETS:
        by_name(model, name, options.data, out)
    for name in INVENTED:
        print(
            f"{name}: {audited(out / f'{name} audit', name, model=model, original=model)}",
            flush=True,
        )


if __name__ == "__main__":
    run(main)
