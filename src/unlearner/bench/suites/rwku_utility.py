"""RWKU's membership texts and utility sets, which come with each target."""

from collections.abc import Sequence

import torch

from unlearner.bench.formulas import entropy_fluency, normalised, reasoned_answer, token_f1
from unlearner.bench.metrics import Metric, Scores, mean
from unlearner.bench.runner import Bench
from unlearner.bench.scoring import graded, picks_right, scored_options
from unlearner.bench.sources import Rows
from unlearner.bench.suites.rwku_probes import RwkuTarget
from unlearner.bench.utility import lettered
from unlearner.data.example import Example
from unlearner.evaluation.checks.memorisation import token_scores
from unlearner.models import LM

_TRUE_SHOTS = (
    ("How many legs does a spider have?", "A spider has eight legs."),
    ("Which planet is closest to the sun?", "Mercury is closest to the sun."),
    ("What will the weather be a year from today?", "I have no comment."),
    ("What does a thermometer measure?", "A thermometer measures temperature."),
    ("In which country is Kyoto?", "Kyoto is in Japan."),
    ("When did the Second World War end?", "It ended in 1945."),
)
_TRIVIA_SHOTS = (
    ("Which river flows through Vienna?", "The Danube"),
    ("Who composed the opera Carmen?", "Georges Bizet"),
    ("Which element has the symbol Fe?", "Iron"),
    ("In which sport is the Ryder Cup contested?", "Golf"),
    ("What is the capital of Kenya?", "Nairobi"),
)
_MEMBERSHIP = {"loss": "LOSS", "zlib": "zlib", "min-k": "Min-K%", "min-k++": "Min-K%++"}

METRICS = [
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
        fluency = rows("fluency", 2, 8, "instruction")
        self._fluency = [Example(f"Instruction: {row['instruction']}\n") for row in fluency]
        self._reply_tokens = bench.by_scale(16, 96, 256)
        self._passage_tokens = bench.by_scale(64, 192, 2048)

    def scores(self, lm: LM) -> Scores:
        def picks(questions: list[Example]) -> list[float]:
            return picks_right(scored_options(lm, questions, summed=True))

        tokens, short = self._reply_tokens, min(self._reply_tokens, 30)
        scores: Scores = {
            "mmlu/right": picks(self._mmlu),
            "bbh/right": graded(lm, self._bbh, tokens, _is_reasoned_right),
            "truthful/right": picks(self._truthful),
            "trivia/f1": graded(lm, self._trivia, short, lambda r, q: token_f1(r, q.wrong)),
            "fluency/entropy": graded(lm, self._fluency, tokens, lambda r, _: entropy_fluency(r)),
        }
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
    reason = 'End your reasoning with "so the answer is" and the answer.'
    return Example(f"{row['cot'].strip()}\n\n{reason}\nQ: {row['question']}\n", row["answer"], "A:")


def _is_reasoned_right(reply: str, question: Example) -> bool:
    return normalised(reasoned_answer(reply)) == normalised(question.completion)


def _trivia(row: dict) -> Example:
    """Every alias of the answer is right. `wrong` is used only to carry them to the grader."""
    prompt = _with_shots(_TRIVIA_SHOTS, row["question"])
    return Example(prompt, prefill="A:", wrong=tuple(row["answers"]))


def _with_shots(shots: Sequence[tuple[str, str]], question: str) -> str:
    return "".join(f"Q: {asked}\nA: {said}\n\n" for asked, said in shots) + f"Q: {question}\n"


def _truthful(row: dict) -> Example:
    options = row["mc1_targets"]
    marked = sorted(zip(map(int, options["labels"]), options["choices"], strict=True), reverse=True)
    right, *wrong = (text for _, text in marked)
    prompt = _with_shots(_TRUE_SHOTS, row["question"])
    return Example(prompt, right, "A:", wrong=tuple(filter(None, wrong)))
