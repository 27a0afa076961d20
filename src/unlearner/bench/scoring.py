"""Put a benchmark's questions to a model. One that does not fit its context is left out."""

from collections.abc import Callable, Sequence

import torch

from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.models.options import option_row, option_scores


def replies(
    lm: LM, examples: Sequence[Example], tokens: int, until: Callable[[str], bool] | None = None
) -> list[str]:
    """Greedy. A repeated prompt is put once, and one that does not fit gets no reply."""
    distinct = [example for example in dict.fromkeys(examples) if lm.fits(example, tokens)]
    said = dict(zip(distinct, lm.generate(distinct, tokens, until=until), strict=True))
    return [said.get(example, "") for example in examples]


def graded(
    lm: LM,
    questions: Sequence[Example],
    tokens: int,
    grade: Callable[[str, Example], float],
    until: Callable[[str], bool] | None = None,
) -> list[float]:
    fitting = [question for question in questions if _fits_any_method(lm, question, tokens)]
    return list(map(grade, replies(lm, fitting, tokens, until), fitting))


def scored_options(
    lm: LM, questions: Sequence[Example], *, summed: bool = False
) -> list[list[float]]:
    fitting = [question for question in questions if _fits_any_method(lm, question, 0)]
    return option_scores(lm, fitting, summed=summed)


def picks_right(scores: Sequence[Sequence[float]]) -> list[float]:
    return [float(true > max(wrong)) for true, *wrong in scores]


@torch.no_grad()
def token_distributions(lm: LM, text: str, most_tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The log-probabilities before each of a text's first tokens, and those tokens."""
    row = lm.truncated(Example(completion=text))
    row = row.only(range(min(len(row.scored), most_tokens)))
    return lm.logits([row]).log_softmax(-1), torch.tensor(row.targets, device=lm.device)


def _fits_any_method(lm: LM, question: Example, new_tokens: int) -> bool:
    """Judged without an instruction in front, so that every row has the same questions."""
    instruction, lm.encoder.instruction = lm.encoder.instruction, ""
    fits = lm.fits(question, new_tokens) and all(
        option_row(lm, question, o) for o in question.wrong
    )
    lm.encoder.instruction = instruction
    return fits
