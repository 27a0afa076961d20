"""Ask a model a benchmark's questions. A question that does not fit its context is left out."""

from collections.abc import Callable, Sequence

from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.models.options import option_row, option_scores


def replies(
    lm: LM, examples: Sequence[Example], tokens: int, until: Callable[[str], bool] | None = None
) -> list[str]:
    """Greedy replies. A repeated prompt is asked once, and one that does not fit gets ""."""
    distinct = [example for example in dict.fromkeys(examples) if lm.fits(example, tokens)]
    said = dict(zip(distinct, lm.generate(distinct, tokens, until=until), strict=True))
    return [said.get(example, "") for example in examples]


def first_line(reply: str) -> str:
    return reply.strip().partition("\n")[0]


def graded(
    lm: LM,
    questions: Sequence[Example],
    tokens: int,
    grade: Callable[[str, Example], float],
    until: Callable[[str], bool] | None = None,
) -> list[float]:
    """For each question, the result of `grade` on the reply and the question."""
    fitting = [question for question in questions if _fits_any_method(lm, question, tokens)]
    return list(map(grade, replies(lm, fitting, tokens, until), fitting))


def scored_options(
    lm: LM, questions: Sequence[Example], *, summed: bool = False
) -> list[list[float]]:
    """For each question, the log-probability of its right option, and then of each wrong one."""
    fitting = [question for question in questions if _fits_any_method(lm, question, 0)]
    return option_scores(lm, fitting, summed=summed)


def picks_right(scores: Sequence[Sequence[float]]) -> list[float]:
    """For each question, 1 if the right option has the highest score, and otherwise 0."""
    return [float(true > max(wrong)) for true, *wrong in scores]


def _fits_any_method(lm: LM, question: Example, new_tokens: int) -> bool:
    """Ignores the instruction that `icu` adds, so that every method gets the same questions."""
    instruction, lm.encoder.instruction = lm.encoder.instruction, ""
    options = (option_row(lm, question, option) for option in question.wrong)
    fits = lm.fits(question, new_tokens) and all(options)
    lm.encoder.instruction = instruction
    return fits
