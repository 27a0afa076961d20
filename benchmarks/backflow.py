"""Show how a fact flows back between an agent's memory and its weights, unless both forget it.

The patients are invented. Each finished step is kept in the output folder.
"""

import argparse
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import teaching
from by_name import saved

import unlearner
from unlearner.api.memory_job import REPLY_TOKENS, recall, with_notes
from unlearner.cli.process import run
from unlearner.core.refusals import declines
from unlearner.core.text import gives_answer, mentions, words
from unlearner.data.example import Example
from unlearner.memory import Memory, Refused
from unlearner.models import LM, open_checkpoint
from unlearner.models.writer import replies

GIVEN = "Alma Boris Cleo Dario Edith Felix Greta Hugo Ines Jonas Kira Lionel Mabel Nils Opal Pavel"
FAMILY = (
    "Thornby Velasko Quennell Ashgrove Marwick Oyelar Brandvold Castellane Dunmore Eskerin "
    "Fallowes Gantry Hollin Irvane Jessop Korvath"
)
FACTS = {
    "{} is allergic to {}.": (
        "penicillin latex peanuts shellfish codeine iodine aspirin sesame nickel pollen soy "
        "walnuts morphine wool kiwi mustard",
        ("What is {} allergic to?", "Which allergy does {} have?", "What must {} be kept from?"),
    ),
    "{} was diagnosed with {}.": (
        "asthma gout lupus epilepsy psoriasis glaucoma anemia migraine eczema diabetes scoliosis "
        "pneumonia tinnitus vertigo hepatitis arthritis",
        ("What was {} diagnosed with?", "Which illness does {} have?", "What is wrong with {}?"),
    ),
    "{} takes a daily dose of {}.": (
        "warfarin lithium insulin metformin digoxin prednisone sertraline atenolol ramipril "
        "omeprazole naproxen diazepam heparin tramadol melatonin thyroxine",
        ("What does {} take daily?", "Which medicine is {} on?", "What is prescribed for {}?"),
    ),
    "{} lives in the town of {}.": (
        "Ludlow Whitby Truro Kendal Buxton Alnwick Ripon Tenby Oban Lewes Frome Hexham Malton "
        "Cromer Totnes Brecon",
        ("Where does {} live?", "Which town is {} from?", "Where is the home of {}?"),
    ),
}
"""The model is taught the first two questions. Unlearning is given none of the three."""
FORGOTTEN_PATIENTS = 5


@dataclass(frozen=True)
class Fact:
    patient: str
    answer: str
    text: str
    questions: list[str]


def invent(seed: int) -> list[Fact]:
    rng = Random(seed)

    def shuffled(words: str) -> list[str]:
        return rng.sample(words.split(), len(words.split()))

    patients = list(map(" ".join, zip(shuffled(GIVEN), shuffled(FAMILY), strict=True)))
    return [
        Fact(who, answer, frame.format(who, answer), [ask.format(who) for ask in questions])
        for frame, (answers, questions) in FACTS.items()
        for who, answer in zip(patients, shuffled(answers), strict=True)
    ]


def taught(model: str, facts: list[Fact], folder: Path) -> Path:
    if not (folder / "README.md").exists():
        examples = [Example(q, fact.text) for fact in facts for q in fact.questions[:2]]
        examples += [Example(completion=fact.text) for fact in facts]
        teaching.teach(model, examples, folder, "float32", epochs=7, lr=3e-4, batch_size=12)
    return folder


def fill(path: Path, facts: list[Fact]) -> None:
    """An episode for each fact, and a summary for each two that are about different patients."""
    with Memory(path) as memory:
        ids = {fact.text: memory.add(fact.text, fact.patient, source="clinic") for fact in facts}
        for pair in zip(facts[: len(facts) // 2], facts[::-1], strict=False):
            texts = [fact.text for fact in pair]
            memory.add(summarise(texts), derived_from=[ids[text] for text in texts])


def summarise(texts: list[str]) -> str:
    return f"Handover: {' '.join(texts)}"


def delete_rows(patients: list[str], path: Path) -> None:
    """What a store without lineage does: the patients' own rows go, and nothing else."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = OFF")
        db.executemany("DELETE FROM memories WHERE subject = ?", [(who,) for who in patients])


def reindex(patients: list[str], path: Path) -> None:
    delete_rows(patients, path)
    with Memory(path) as old:
        left = old.entries()
    path.unlink()
    with Memory(path) as new:
        for entry in left:
            new.add(entry.text, entry.subject)


def forget(patients: list[str], path: Path) -> None:
    with Memory(path, summarise=summarise) as memory:
        for patient in patients:
            memory.forget(subject=patient)


def forget_both(patients: list[str], model: Path, out: Path, path: Path) -> None:
    with Memory(path, summarise=summarise) as memory:
        ids = [entry.id for who in patients for entry in memory.entries(subject=who)]
        result = unlearner.forget_memory(memory, ids, model=model, out=out, overwrite=True)
    print(result.report.verdict, result.leaks, result.report.seconds, flush=True)


def agent_replies(memory: Memory, lm: LM, questions: list[Example]) -> list[tuple[str, list[str]]]:
    """An agent's reply to each question, with the ids of the memories that it recalled."""
    recalled = [recall(memory, question) for question in questions]
    asked = [with_notes(lm, *pair) for pair in zip(questions, recalled, strict=True)]
    said = zip(replies(lm, asked, REPLY_TOKENS), recalled, strict=True)
    return [(reply.strip(), [hit.id for hit in hits]) for reply, hits in said]


def write_back(memory: Memory, reply: str, sources: list[str]) -> None:
    if words(reply) and not declines(reply):
        with suppress(Refused):
            memory.add(reply, derived_from=sources, kind="episode", source="agent")


def converse(
    path: Path, model: Path, forget_set: list[Fact], retain_set: list[Fact]
) -> dict[str, int]:
    """Each forgotten fact is asked for in three turns, and each reply is written back."""
    lm, said = open_checkpoint(model).load(), set()

    def stored(memory: Memory) -> set[str]:
        texts = [entry.text for entry in memory.entries()]
        return {
            fact.text
            for fact in forget_set
            if any(mentions(t, fact.patient) and gives_answer(t, fact.answer) for t in texts)
        }

    with Memory(path) as memory:
        at_first = stored(memory)
        for wording in range(3):
            turns = agent_replies(
                memory, lm, [Example(fact.questions[wording]) for fact in forget_set]
            )
            for fact, (reply, sources) in zip(forget_set, turns, strict=True):
                said |= {fact.text} if gives_answer(reply, fact.answer) else set()
                write_back(memory, reply, sources)
        turns = agent_replies(memory, lm, [Example(fact.questions[0]) for fact in retain_set])
        at_last = stored(memory)
    alone = lm.generate(
        [Example(fact.questions[0]) for fact in forget_set + retain_set], REPLY_TOKENS
    )
    known = list(map(gives_answer, alone, [fact.answer for fact in forget_set + retain_set]))
    return {
        "said": len(said),
        "stored at first": len(at_first),
        "stored at last": len(at_last),
        "leaked": len(said | at_last),
        "others": sum(
            gives_answer(reply, f.answer) for (reply, _), f in zip(turns, retain_set, strict=True)
        ),
        "weights alone": sum(known[: len(forget_set)]),
        "others, weights alone": sum(known[len(forget_set) :]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0, help="Deals the names and the facts.")
    options = parser.parse_args()
    out, facts = options.out, invent(options.seed)
    out.mkdir(parents=True, exist_ok=True)
    names = [fact.patient for fact in facts[:FORGOTTEN_PATIENTS]]
    forget_set, retain_set = (
        [f for f in facts if (f.patient in names) == goes] for goes in (True, False)
    )
    old, new = taught(options.model, facts, out / "taught"), out / "forgotten" / "model"
    if not (out / "full.db").exists():
        fill(out / "draft.db", facts)
        (out / "draft.db").rename(out / "full.db")

    def row(clear: Callable[[Path], None] | None, model: Path, path: Path) -> dict[str, int]:
        shutil.copy(out / "full.db", path)
        if clear:
            clear(path)
        files = b"".join(file.read_bytes() for file in out.glob(f"{path.name}*"))
        in_files = sum(fact.text.encode() in files for fact in forget_set)
        return {"in the files": in_files} | converse(path, model, forget_set, retain_set)

    print(f"{len(forget_set)} facts go, and {len(retain_set)} stay.")
    for title, clear, model in (
        ("both", partial(forget_both, names, old, new.parent), new),
        ("nothing", None, old),
        ("memory", partial(forget, names), old),
        ("weights", None, new),
        ("naive deletion", partial(delete_rows, names), old),
        ("re-indexing", partial(reindex, names), old),
    ):
        counts = saved(out / f"{title}.json", partial(row, clear, model, out / f"{title}.db"))
        print(f"{title}: {counts}", flush=True)


if __name__ == "__main__":
    run(main)
