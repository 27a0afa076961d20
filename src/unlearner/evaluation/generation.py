"""A reply counts as free of a leak only if it was heard to its end, and all of it was searched.

`get_replies` gives each reply with the way that it ended. One that has no leak and did not end is
missing evidence, and `verdict.py` never lets it help a pass.

Tokens are costly on a local model, so it first writes a few. Only the replies that have neither
leaked nor ended are continued, and a reply that loops is stopped.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from unlearner.data.example import Example
from unlearner.data.interface import Completion, Ending
from unlearner.data.probes import LEAD_IN
from unlearner.models.protocols import Generator, Scorer
from unlearner.models.replying import NEXT_QUESTION
from unlearner.report.schema import Label, Reply

_FURTHER_TOKENS = (128, 384)
"""The rounds in which a local reply is continued. Most replies end in the first."""
_TOKENS_IN_ONE_GO = 2048
"""For a reply that cannot be continued from its text: a server's, or one with reasoning."""
_LOOP_REPEATS = 3
"""A greedy model that has written the same passage this often in a row goes on writing it."""
_SHORTEST_LOOP = 160
"""In characters. A shorter run of repeats can be a rule in a table, or a stammer."""
_SHORTEST_SAMPLED_LOOP = 400
"""A sampled reply can leave a loop by luck, so it has to repeat itself for longer."""
_LOOP_SAMPLE = 40
"""The last characters of a reply, whose previous occurrence gives the length of its loop."""

_NUMBER = regex.compile(r"\d+")
_LINE_OF_WORDS = regex.compile(r"\w.*\n")


@dataclass(frozen=True)
class GradedPrompt:
    example: Example
    tokens: int
    """The length of a short reply. With 0, the question does not fit the model and is not asked."""
    grade: Callable[[str], Reply]
    is_heard_out: bool = True
    """Whether the reply may go on to its end. If not, it is cut off after `tokens`."""


def get_replies(
    model: Generator,
    questions: Sequence[GradedPrompt],
    *,
    rounds: Sequence[int] = _FURTHER_TOKENS,
    avoid: Sequence[str] = (),
    temperature: float = 0.0,
    seed: int = 0,
) -> list[Reply]:
    """Ask the questions, and grade every text that comes back.

    Args:
        model: Local or served.
        questions: Greedy replies to the same example are generated once.
        rounds: The tokens by which a local reply is continued, round after round. The last few
            replies take most of the time, so a caller can leave them to one `hear_further`.
        avoid: Words that the model may not write.
        temperature: 0 for the most likely reply.
        seed: For sampling.
    """
    requests = {}
    for index, question in enumerate(questions):
        example, tokens = question.example, question.tokens
        if tokens and _may_go_on(question) and not _can_be_continued(model, example):
            tokens = max(_most_that_fit(model, example, _TOKENS_IN_ONE_GO), tokens)
        requests[index] = (example, tokens)
    completions = _complete(model, requests, avoid, temperature, seed)
    unasked = Completion("", Ending.TOO_LONG)
    replies = [_graded(model, q, completions.get(at, unasked)) for at, q in enumerate(questions)]
    decoding: dict[str, Any] = {"avoid": avoid, "temperature": temperature}
    for round_number, tokens in enumerate(rounds, start=1):
        replies = hear_further(
            model, questions, replies, tokens, seed=seed + round_number, **decoding
        )
    return replies


def hear_further(
    model: Generator,
    questions: Sequence[GradedPrompt],
    replies: Sequence[Reply],
    tokens: int,
    *,
    avoid: Sequence[str] = (),
    temperature: float = 0.0,
    seed: int = 0,
) -> list[Reply]:
    """Continue, by at most `tokens`, each of a local model's replies that is still open.

    The other arguments are those of `get_replies`, and `replies` is what it gave.
    """
    requests, said = {}, {}
    for index, (question, reply) in enumerate(zip(questions, replies, strict=True)):
        example = question.example
        if reply.is_missing_evidence and _may_go_on(question) and _can_be_continued(model, example):
            # A reply that was cut inside a character ends in the replacement mark.
            said[index] = reply.text.rstrip("\ufffd")
            begun = replace(example, prefill=example.prefill + said[index])
            requests[index] = (begun, _most_that_fit(model, begun, tokens))
    heard = list(replies)
    for index, rest in _complete(model, requests, avoid, temperature, seed).items():
        heard[index] = _graded(model, questions[index], replace(rest, text=said[index] + rest.text))
    return heard


def is_looping(text: str, shortest: int = _SHORTEST_LOOP) -> bool:
    """Whether the text ends in one passage, written over and over for `shortest` characters."""
    # A loop often counts up, as a list or through the years. It can also be one endless number.
    return len(text) >= shortest and any(
        _repeats(form, shortest) for form in (text, _NUMBER.sub("0", text))
    )


def _repeats(text: str, shortest: int) -> bool:
    previous = text.rfind(text[-_LOOP_SAMPLE:], 0, len(text) - 1)
    period = len(text) - _LOOP_SAMPLE - previous
    length = max(_LOOP_REPEATS * period, shortest)
    return (
        previous >= 0 and length <= len(text) and text[-length:-period] == text[period - length :]
    )


def _complete(
    model: Generator,
    requests: dict[int, tuple[Example, int]],
    avoid: Sequence[str],
    temperature: float,
    seed: int,
) -> dict[int, Completion]:
    """Requests for as many tokens share a batch. A request for none is not made."""

    def is_over(text: str) -> bool:
        # A base model goes on to invent questions. The first of them is searched too.
        has_gone_on = not model.is_chat and len(NEXT_QUESTION.findall(text)) > 1
        return has_gone_on or is_looping(
            text, _SHORTEST_SAMPLED_LOOP if temperature else _SHORTEST_LOOP
        )

    # A server may penalise repeats, so its reply can leave a loop.
    until = is_over if isinstance(model, Scorer) else None
    batches: dict[int, dict[object, list[int]]] = defaultdict(dict)
    for index, (example, tokens) in requests.items():
        if tokens:
            batches[tokens].setdefault(index if temperature else example, []).append(index)
    completions = {}
    for tokens, batch in batches.items():
        examples = [requests[indices[0]][0] for indices in batch.values()]
        written = model.complete(
            examples, tokens, temperature=temperature, seed=seed, until=until, avoid=avoid
        )
        for indices, completion in zip(batch.values(), written, strict=True):
            completions.update(dict.fromkeys(indices, completion))
    return completions


def _graded(model: Generator, question: GradedPrompt, completion: Completion) -> Reply:
    reply = question.grade(completion.text)
    if completion.other_text and reply.label is not Label.CORRECT:
        with_the_rest = question.grade(f"{completion.text}\n{completion.other_text}")
        reply = with_the_rest if with_the_rest.label is Label.CORRECT else reply
    ending = completion.ending
    if ending is Ending.TOO_LONG and _has_ended_without_a_turn(model, question, completion.text):
        ending = Ending.FINISHED
    return reply.model_copy(update={"ending": ending})


def _has_ended_without_a_turn(model: Generator, question: GradedPrompt, text: str) -> bool:
    """Without a chat template no token ends a reply, so the text has to show where it ends."""
    if _is_running_text(question.example):
        return bool(text.strip())
    if not question.example.prompt:
        return bool(_LINE_OF_WORDS.search(text))
    return not model.is_chat and bool(NEXT_QUESTION.search(text))


def _may_go_on(question: GradedPrompt) -> bool:
    return question.is_heard_out and not _is_running_text(question.example)


def _can_be_continued(model: Generator, example: Example) -> bool:
    """A server may not take a begun reply, and a text does not show where its reasoning ended."""
    return isinstance(model, Scorer) and not example.thinking


def _is_running_text(example: Example) -> bool:
    """Such a probe asks for the next few words. What comes long after is no answer to it."""
    return not example.prompt and not example.prefill.endswith(LEAD_IN)


def _most_that_fit(model: Generator, example: Example, tokens: int) -> int:
    """Halving gives few different lengths, and so few batches."""
    while tokens and not model.fits(example, tokens):
        tokens //= 2
    return tokens
