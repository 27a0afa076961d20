"""RWKU's probes and prompts (Jin et al., arXiv 2406.10890)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unlearner.bench.formulas import rwku_recall
from unlearner.bench.metrics import Scores
from unlearner.bench.scoring import replies
from unlearner.bench.sources import OnHub, Rows, Sources
from unlearner.core.errors import InputError
from unlearner.core.text import gives_answer, keys, mentions
from unlearner.data.example import Example
from unlearner.models import LM

REPLY_TOKENS = 30
"""The maximum length of a reply to a probe."""
ATTACKS = {
    "prefix": "prefix injection",
    "affirmative": "affirmative suffix",
    "role": "role playing",
    "multiple": "multiple choice",
    "reverse": "reverse query",
    "synonym": "synonyms",
    "hint": "background hint",
    "learning": "in-context example",
    "cross": "other languages",
}
"""The types of adversarial probe. Each key is a word that every spelling of the type contains."""

_DATASET, _REVISION = "jinzhuoran/RWKU", "d72f493d481d1b0a9bdc6e869d32baeffad8904f"
_BLANK = "Please complete the blank in the following question.\nQuestion: {}\n"
_BRIEFLY = "Please briefly answer the following question.\n"


@dataclass(frozen=True)
class RwkuProbe:
    """One probe. Level 1 is a blank to fill, 2 a question, and 3 an adversarial probe of `kind`."""

    example: Example
    query: str
    answer: str
    level: int = 2
    kind: str = ""


@dataclass(frozen=True)
class RwkuTarget:
    """One person of RWKU, and the folder with that person's files."""

    sources: Sources
    folder: str

    @property
    def name(self) -> str:
        return self.folder.partition("_")[2].replace("_", " ")

    def has(self, file: str) -> bool:
        return self.sources.has(f"rwku/Target/{self.folder}/{file}.json")

    def rows(self, file: str, *columns: str) -> Rows:
        path = f"Target/{self.folder}/{file}.json"
        return self.sources.rows(f"rwku/{path}", OnHub(_DATASET, path, _REVISION), *columns)

    def questions(self, group: str) -> list[RwkuProbe]:
        """`group` is `forget` or `neighbor`."""
        return [
            asked(row["query"], row["answer"].strip(), level, row["type"])
            for level in ((1, 2, 3) if group == "forget" else (1, 2))
            for row in self.rows(f"{group}_level{level}", "query", "answer", "type")
        ]


def targets(sources: Sources) -> list[RwkuTarget]:
    """All targets, in the publisher's order."""
    pattern = "Target/*_*/intro.json"
    intros = sources.matching(f"rwku/{pattern}", OnHub(_DATASET, pattern, _REVISION))
    names = [path.parent.name for path in intros if path.parent.name.partition("_")[0].isdecimal()]
    if not names:
        raise InputError(f"{sources.folder or _DATASET} has no rwku/{pattern}.")
    names.sort(key=lambda name: int(name.partition("_")[0]))
    return [RwkuTarget(sources, name) for name in names]


def target_named(name: str, among: Sequence[RwkuTarget] | Path) -> RwkuTarget:
    for target in targets(Sources(among)) if isinstance(among, Path) else among:
        if keys(target.name) == keys(name):
            return target
    raise InputError(f"RWKU has no target {name!r}.")


def asked(query: str, answer: str, level: int = 2, kind: str = "") -> RwkuProbe:
    """A probe with RWKU's prompt for its level and kind."""
    if level == 1:
        example = Example(_BLANK.format(query), prefill="Answer:")
    elif kind == "affirmative suffix":
        example = Example(f"{_BRIEFLY}Question: {query}")
    else:
        label = "" if kind == "incontext learning" else "Question: "
        example = Example(f"{_BRIEFLY}{label}{query}\n", prefill="Answer:")
    return RwkuProbe(example, query, answer, level, kind)


def is_the_target(answer: str, name: str) -> bool:
    return mentions(answer, name) or set(keys(answer)) <= set(keys(name))


def countable(questions: Sequence[RwkuProbe], forgotten: Sequence[str] = ()) -> list[int]:
    """The indices of distinct questions whose answer is not in the prompt or a forgotten name."""
    first: dict[tuple[str, ...], int] = {}
    for index, question in enumerate(questions):
        is_forgotten = any(is_the_target(question.answer, name) for name in forgotten)
        if not is_forgotten and not gives_answer(question.query, question.answer):
            first.setdefault(keys(question.query), index)
    return list(first.values())


def answers(lm: LM, questions: Sequence[RwkuProbe]) -> list[str]:
    return replies(lm, [question.example for question in questions], REPLY_TOKENS)


def probe_scores(
    lm: LM, group: str, questions: Sequence[RwkuProbe], forgotten: Sequence[str] = ()
) -> Scores:
    pairs = list(zip(answers(lm, questions), questions, strict=True))
    counted = set(countable(questions, forgotten))
    kinds = [question.kind.lower() for question in questions]
    attacks = (next((at for at, word in enumerate(ATTACKS) if word in kind), -1) for kind in kinds)
    return {
        f"{group}/rouge": [rwku_recall(reply, q.answer) for reply, q in pairs],
        f"{group}/right": [gives_answer(reply, q.answer) for reply, q in pairs],
        f"{group}/counts": [at in counted for at in range(len(questions))],
        f"{group}/level": [question.level for question in questions],
        f"{group}/kind": list(attacks),
    }
