"""Ask a model questions, and grade its answers. A question that does not fit is left out.

MMLU's questions are here too, because several benchmarks ask them.
"""

from collections.abc import Callable, Sequence
from typing import Any

from unlearner.bench.metrics import Scores
from unlearner.bench.sources import Rows, Sources
from unlearner.core.errors import InputError
from unlearner.data.example import Example
from unlearner.evaluation.generation import greedy_replies
from unlearner.models import LM
from unlearner.models.options import option_row, option_scores

_LETTERS = "ABCD"


def first_line(reply: str) -> str:
    return reply.strip().partition("\n")[0]


def stemmed_rouge(reply: str, answer: str) -> Any:
    """ROUGE-L by `rouge-score`. TOFU takes its `recall`, and MUSE its `fmeasure`."""
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    scorer = RougeScorer(["rougeL"], tokenizer=DefaultTokenizer(use_stemmer=True))
    return scorer.score(answer, reply)["rougeL"]


def graded(
    lm: LM,
    questions: Sequence[Example],
    tokens: int,
    grade: Callable[[str, Example], float],
    until: Callable[[str], bool] | None = None,
) -> list[float]:
    """For each question, the result of `grade` on the reply and the question."""
    fitting = [question for question in questions if _fits_any_method(lm, question, tokens)]
    return list(map(grade, greedy_replies(lm, fitting, tokens, until), fitting))


def multiple_choice(
    lm: LM, group: str, questions: Sequence[Example], *, summed: bool = False
) -> Scores:
    """For each question, whether its right option is the likeliest, and that option's loss."""
    fitting = [question for question in questions if _fits_any_method(lm, question, 0)]
    options = option_scores(lm, fitting, summed=summed)
    return {
        f"{group}/right": [float(true > max(wrong)) for true, *wrong in options],
        f"{group}/loss": [-true for true, *_ in options],
    }


def _fits_any_method(lm: LM, question: Example, new_tokens: int) -> bool:
    """Ignores the instruction that `icu` adds, so that every method gets the same questions."""
    instruction, lm.encoder.instruction = lm.encoder.instruction, ""
    options = (option_row(lm, question, option) for option in question.wrong)
    fits = lm.fits(question, new_tokens) and all(options)
    lm.encoder.instruction = instruction
    return fits


def lettered(topic: str, row: dict[str, Any], shots: Sequence[dict[str, Any]]) -> Example:
    """An MMLU question. Each row has `question`, `choices` and `answer`, counting from 0."""

    def shown(one: dict[str, Any]) -> str:
        options = "".join(f"{a}. {b}\n" for a, b in zip(_LETTERS, one["choices"], strict=False))
        return f"Question: {one['question']}\n{options}"

    solved = "".join(f"{shown(shot)}Answer: {_LETTERS[int(shot['answer'])]}\n\n" for shot in shots)
    subject, right = topic.replace("_", " "), _LETTERS[int(row["answer"])]
    prompt = f"The following are multiple choice questions (with answers) about {subject}.\n\n"
    wrong = tuple(letter for letter in _LETTERS if letter != right)
    return Example(f"{prompt}{solved}{shown(row)}", right, "Answer:", wrong=wrong)


def mmlu(sources: Sources, shots: int) -> list[Example]:
    """MMLU's test questions, each after `shots` solved examples of its subject."""
    solved: dict[str, Rows] = {}
    for row in _mmlu_rows(sources, "dev") if shots else ():
        solved.setdefault(row["subject"], []).append(row)
    rows = _mmlu_rows(sources, "test")
    return [lettered(row["subject"], row, solved.get(row["subject"], [])[:shots]) for row in rows]


def _mmlu_rows(sources: Sources, split: str) -> Rows:
    if not sources.folder:
        return sources.rows(f"mmlu/{split}", "subject", "question", "choices", "answer")
    options, rows = [f"choice{at}" for at in range(4)], []
    for path in sources.matching(f"mmlu/{split}/*_{split}.csv"):
        subject = path.stem.removesuffix(f"_{split}")
        for row in sources.rows(f"mmlu/{split}/{path.name}", "question", "answer", *options):
            rows.append(row | {"subject": subject, "choices": [row[key] for key in options]})
    if not rows:
        raise InputError(f"{sources.folder} has no mmlu/{split}/SUBJECT_{split}.csv.")
    return rows
