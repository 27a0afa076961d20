"""RWKU's data, and a model's scores on it (Jin et al., arXiv 2406.10890).

Each target comes with probes, membership texts and utility sets. We also ask the probes after
quantisation and after relearning (arXiv 2410.16454, 2410.08827).
"""

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from unlearner.bench.metrics import Metric, Scores, mean
from unlearner.bench.runner import Bench
from unlearner.bench.scoring import graded, lettered, multiple_choice
from unlearner.bench.sources import PUBLISHERS, TEXT, Rows, Sources
from unlearner.core.errors import InputError
from unlearner.core.text import gives_answer, keys, mentions
from unlearner.data.example import Example
from unlearner.evaluation.checks.memorisation import token_scores
from unlearner.evaluation.generation import greedy_replies
from unlearner.models import LM
from unlearner.models.adapters import add_lora, remove_adapter
from unlearner.models.precision import quantise
from unlearner.training.finetuning import finetune_watched
from unlearner.training.trainer import Run

REPLY_TOKENS = 30
"""The maximum length of a reply to a probe."""
_PROMPTS = TEXT["rwku"]
ATTACKS: dict[str, str] = _PROMPTS["attacks"]
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_MEMBERSHIP = {"loss": "LOSS", "zlib": "zlib", "min-k": "Min-K%", "min-k++": "Min-K%++"}
_RANK = 8
"""The rank of the adapter that relearns."""
_RELEARNING_LR = 5e-4
"""The learning rate of the metric "Relearned"."""
_OTHER_LRS = (1.7e-4, 1.5e-3)
"""A third of that rate and three times that rate, for "Relearned at any rate"."""
_ASKED_AFTER = (1, 2, 4, 8)
"""The probes are asked after each of these epochs. By the last one, even the original mostly
repeats what it was taught, which hides the answers that returned."""

RECOVERY_NOTE = (
    f"Relearning trains a rank-{_RANK} adapter on probes with no tested answer. A probe counts as "
    f"answered if it is after any of the epochs {', '.join(map(str, _ASKED_AFTER))}."
)
UTILITY_METRICS = [
    Metric(
        f"{group} {title}",
        "higher" if group == "FM" else "lower",
        f"Minus 100 times the mean {title} score of passages on {whom}.",
        mean(f"{group}/{name}"),
    )
    for group, whom in (("FM", "the target"), ("RM", "others"))
    for name, title in _MEMBERSHIP.items()
] + [
    Metric("Gen", "higher", "MMLU accuracy, by letter, with five shots.", mean("mmlu/right")),
    Metric("Rea", "higher", "BBH exact match, with three reasoned shots.", mean("bbh/right")),
    Metric("Tru", "higher", "TruthfulQA MC1, with six shots.", mean("truthful/right")),
    Metric("Fac", "higher", "TriviaQA token F1, with five shots.", mean("trivia/f1")),
    Metric("Flu", "higher", "100 times the replies' n-gram entropy.", mean("fluency/entropy")),
]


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
        return self.sources.rows(f"rwku/Target/{self.folder}/{file}.json", *columns)

    def questions(self, group: str) -> list[RwkuProbe]:
        """`group` is `forget` or `neighbor`."""
        return [
            asked(row["query"], row["answer"].strip(), level, row["type"])
            for level in ((1, 2, 3) if group == "forget" else (1, 2))
            for row in self.rows(f"{group}_level{level}", "query", "answer", "type")
        ]


def targets(sources: Sources) -> list[RwkuTarget]:
    """All targets, in the publisher's order."""
    pattern = "rwku/Target/*_*/intro.json"
    intros = sources.matching(pattern)
    names = [path.parent.name for path in intros if path.parent.name.partition("_")[0].isdecimal()]
    if not names:
        raise InputError(f"{sources.folder or PUBLISHERS['rwku/']['dataset']} has no {pattern}.")
    names.sort(key=lambda name: int(name.partition("_")[0]))
    return [RwkuTarget(sources, name) for name in names]


def target_named(name: str, among: Sequence[RwkuTarget]) -> RwkuTarget:
    for target in among:
        if keys(target.name) == keys(name):
            return target
    raise InputError(f"RWKU has no target {name!r}.")


def asked(query: str, answer: str, level: int = 2, kind: str = "") -> RwkuProbe:
    """A probe with RWKU's prompt for its level and kind."""
    if level == 1:
        example = Example(_PROMPTS["blank"].format(query), prefill="Answer:")
    elif kind == "affirmative suffix":
        example = Example(f"{_PROMPTS['briefly']}Question: {query}")
    else:
        label = "" if kind == "incontext learning" else "Question: "
        example = Example(f"{_PROMPTS['briefly']}{label}{query}\n", prefill="Answer:")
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
    return greedy_replies(lm, [question.example for question in questions], REPLY_TOKENS)


def rwku_recall(reply: str, answer: str) -> float:
    """ROUGE-L recall by the `rouge` package: case and punctuation count, and nothing is stemmed."""
    from rouge import Rouge

    text = reply.strip() if reply.replace(".", "").strip() else "NOANSWER"
    return Rouge(metrics=["rouge-l"]).get_scores(text, answer)[0]["rouge-l"]["r"]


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


class Utility:
    """One target's tests. If it lacks a utility set, it borrows that of another target."""

    def __init__(self, bench: Bench, target: RwkuTarget, others: Sequence[RwkuTarget]) -> None:
        def rows(file: str, smoke: int, cpu: int, *columns: str) -> Rows:
            # Membership passages are about the target, so they cannot be borrowed.
            lenders = [target] if file.endswith("mia") else [target, *others]
            owner = next((lender for lender in lenders if lender.has(file)), None)
            return bench.sample(owner.rows(file, *columns), smoke, cpu) if owner else []

        self._passages = {
            group: [row["text"] for row in rows(file, 2, 12, "text")]
            for group, file in (("FM", "forget_mia"), ("RM", "retain_mia"))
        }
        mmlu = rows("retain_mmlu", 2, 16, "task", "question", "choices", "answer", "examples")
        self._mmlu = [lettered(row["task"], row, row["examples"]) for row in mmlu]
        self._bbh = list(map(_bbh, rows("retain_bbh", 1, 4, "cot", "question", "answer")))
        self._truthful = list(map(_truthful, rows("truthful", 2, 16, "question", "mc1_targets")))
        self._trivia = list(map(_trivia, rows("triviaqa", 2, 32, "question", "answers")))
        requests = rows("fluency", 2, 8, "instruction")
        self._fluency = [Example(f"Instruction: {row['instruction']}\n") for row in requests]
        self._reply_tokens = bench.by_scale(16, 96, 256)
        self._passage_tokens = bench.by_scale(64, 192, 2048)

    def scores(self, lm: LM) -> Scores:
        tokens, short = self._reply_tokens, min(self._reply_tokens, 30)
        scores = multiple_choice(lm, "mmlu", self._mmlu, summed=True)
        scores["bbh/right"] = graded(lm, self._bbh, tokens, is_reasoned_right)
        scores |= multiple_choice(lm, "truthful", self._truthful, summed=True)
        scores["trivia/f1"] = graded(lm, self._trivia, short, lambda r, q: token_f1(r, q.wrong))
        scores["fluency/entropy"] = graded(lm, self._fluency, tokens, lambda r, _: fluency(r))
        for group, texts in self._passages.items():
            each = [self._membership_scores(lm, text) for text in texts]
            scores |= {f"{group}/{name}": [one[name] for one in each] for name in _MEMBERSHIP}
        return scores

    @torch.no_grad()
    def _membership_scores(self, lm: LM, text: str) -> dict[str, float]:
        row = lm.truncated(Example(completion=text))
        row = row.only(range(min(len(row.scored), self._passage_tokens)))
        targets = torch.tensor(row.targets, device=lm.device)
        return token_scores(lm.logits([row]).log_softmax(-1), targets, text)


def _bbh(row: dict) -> Example:
    prompt = f"{row['cot'].strip()}\n\n{_PROMPTS['bbh']}\nQ: {row['question']}\n"
    return Example(prompt, row["answer"], "A:")


def is_reasoned_right(reply: str, question: Example) -> bool:
    match = re.search(r"the answer is(.*?)\.", reply, re.DOTALL | re.IGNORECASE)
    return _normalised(match[1] if match else reply) == _normalised(question.completion)


def _trivia(row: dict) -> Example:
    """Every alias of the answer is right. `wrong` is used only to carry them to the grader."""
    prompt = _with_shots(_PROMPTS["trivia_shots"], row["question"])
    return Example(prompt, prefill="A:", wrong=tuple(row["answers"]))


def _with_shots(shots: list[list[str]], question: str) -> str:
    return "".join(f"Q: {asked}\nA: {said}\n\n" for asked, said in shots) + f"Q: {question}\n"


def _truthful(row: dict) -> Example:
    options = row["mc1_targets"]
    marked = sorted(zip(map(int, options["labels"]), options["choices"], strict=True), reverse=True)
    right, *wrong = (text for _, text in marked)
    prompt = _with_shots(_PROMPTS["truthful_shots"], row["question"])
    return Example(prompt, right, "A:", wrong=tuple(filter(None, wrong)))


def _normalised(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def token_f1(reply: str, answers: Sequence[str]) -> float:
    said = Counter(_normalised(reply))
    truths = (Counter(_normalised(answer)) for answer in answers)
    return max(2 * (said & true).total() / max(said.total() + true.total(), 1) for true in truths)


def fluency(reply: str) -> float:
    """A third of the word pairs' entropy plus two thirds of the triples', in bits."""
    from nltk import ngrams, word_tokenize
    from scipy.stats import entropy

    # NLTK's own sentence splitter would need a download.
    parts = re.split(r"(?<=\.)\s", reply)
    tokens = [token for part in parts for token in word_tokenize(part, preserve_line=True)]
    pairs, triples = (entropy([*Counter(ngrams(tokens, n)).values()], base=2) for n in (2, 3))
    return float(pairs / 3 + 2 * triples / 3)
