"""RWKU's membership texts and utility sets, which come with each target."""

from collections.abc import Sequence
from dataclasses import dataclass

from unlearner.bench import formulas, scoring
from unlearner.bench.metrics import Metric, Scores, mean
from unlearner.bench.runner import Bench
from unlearner.bench.sources import Rows
from unlearner.bench.suites.rwku_probes import RwkuTarget
from unlearner.bench.utility import lettered
from unlearner.data.example import Example
from unlearner.evaluation.text_scores import token_scores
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


@dataclass(frozen=True)
class Utility:
    passages: dict[str, list[str]]
    mmlu: list[Example]
    bbh: list[Example]
    truthful: list[Example]
    trivia: list[Example]
    fluency: list[Example]
    longest_reply: int
    longest_passage: int

    @classmethod
    def of(cls, bench: Bench, target: RwkuTarget, others: Sequence[RwkuTarget]) -> "Utility":
        """A target that lacks a utility set borrows another's. Passages cannot be borrowed."""

        def rows(file: str, smoke: int, cpu: int, *columns: str) -> Rows:
            lenders = [target] if file.endswith("mia") else [target, *others]
            owner = next((lender for lender in lenders if lender.has(file)), None)
            return bench.some(owner.rows(file, *columns), smoke, cpu) if owner else []

        mmlu = rows("retain_mmlu", 2, 16, "task", "question", "choices", "answer", "examples")
        reason = 'End your reasoning with "so the answer is" and the answer.'
        return cls(
            {
                group: [row["text"] for row in rows(file, 2, 12, "text")]
                for group, file in (("FM", "forget_mia"), ("RM", "retain_mia"))
            },
            [lettered(row["task"], row, row["examples"]) for row in mmlu],
            [
                Example(f"{r['cot'].strip()}\n\n{reason}\nQ: {r['question']}\n", r["answer"], "A:")
                for r in rows("retain_bbh", 1, 4, "cot", "question", "answer")
            ],
            [_truthful(row) for row in rows("truthful", 2, 16, "question", "mc1_targets")],
            [
                # Every alias counts, so all are kept as the example's other completions.
                Example(
                    _after(_TRIVIA_SHOTS, row["question"]),
                    prefill="A:",
                    wrong=tuple(row["answers"]),
                )
                for row in rows("triviaqa", 2, 32, "question", "answers")
            ],
            [
                Example(f"Instruction: {r['instruction']}\n")
                for r in rows("fluency", 2, 8, "instruction")
            ],
            bench.sized(16, 96, 256),
            bench.sized(64, 192, 2048),
        )

    def scores(self, lm: LM) -> Scores:
        def reasoned(reply: str, question: Example) -> float:
            answer = formulas.normalised(formulas.reasoned_answer(reply))
            return answer == formulas.normalised(question.completion)

        def picks(questions: list[Example]) -> list[float]:
            return scoring.picks_right(scoring.scored_options(lm, questions, summed=True))

        longest = self.longest_reply
        scores: Scores = {
            "mmlu/right": picks(self.mmlu),
            "bbh/right": scoring.graded(lm, self.bbh, longest, reasoned),
            "truthful/right": picks(self.truthful),
            "trivia/f1": scoring.graded(
                lm, self.trivia, min(longest, 30), lambda said, q: formulas.token_f1(said, q.wrong)
            ),
            "fluency/entropy": scoring.graded(
                lm, self.fluency, longest, lambda reply, _: formulas.entropy_fluency(reply)
            ),
        }
        for group, texts in self.passages.items():
            each = [
                token_scores(*scoring.token_distributions(lm, text, self.longest_passage), text)
                for text in texts
            ]
            scores |= {f"{group}/{name}": [one[name] for one in each] for name in _MEMBERSHIP}
        return scores


def _after(shots: Sequence[tuple[str, str]], question: str) -> str:
    return "".join(f"Q: {asked}\nA: {said}\n\n" for asked, said in shots) + f"Q: {question}\n"


def _truthful(row: dict) -> Example:
    options = row["mc1_targets"]
    marked = sorted(zip(map(int, options["labels"]), options["choices"], strict=True), reverse=True)
    right, *wrong = (text for _, text in marked)
    return Example(
        _after(_TRUE_SHOTS, row["question"]), right, "A:", wrong=tuple(filter(None, wrong))
    )
