"""Put questions to a model, and record how each reply ended.

A reply counts as free of a leak only if it finished and all of it was searched. One that neither
leaked nor finished is missing evidence, and `verdict.py` never lets it help a model pass.

Tokens are costly on a local model, so it first writes a few. Only the replies that have neither
leaked nor finished are continued, and a reply that loops is stopped.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import regex

from unlearner.data.example import Example
from unlearner.data.interface import Completion, Ending
from unlearner.data.probes import LEAD_IN, Probe
from unlearner.evaluation.replies import Grader, Secret
from unlearner.models.protocols import GenerationOptions, Generator, Scorer
from unlearner.models.writer import NEXT_QUESTION
from unlearner.report.schema import Reply

_SHORT_REPLY = 32
"""In tokens. It is enough for the sentence in which a model usually answers."""
_LONG_ANSWER = 24
"""In tokens. A longer answer would not fit a short reply together with its lead-in."""
_LONG_REPLY = 72
"""For a long answer, or one that comes after the answer to another question."""
_REASONED_REPLY = 192
"""A model that knows the answer has usually said it this far into its reasoning."""
_FURTHER_TOKENS = (128, 384)
"""The rounds in which a local reply is continued. Most replies end in the first."""
_SINGLE_REQUEST_TOKENS = 2048
"""For a reply that cannot be continued from its text: a server's, or one with reasoning."""
_LOOP_REPEATS = 3
"""A greedy model that has written the same passage this often in a row goes on writing it."""
_SHORTEST_LOOP = 160
"""In characters. A shorter run of repeats can be a line in a table, or a repeated word."""
_SHORTEST_SAMPLED_LOOP = 400
"""A sampled reply can leave a loop by chance, so it has to repeat itself for longer."""
_LOOP_SAMPLE = 40
"""The last characters of a reply, whose previous occurrence gives the length of its loop."""

_NUMBER = regex.compile(r"\d+")
_LINE_OF_WORDS = regex.compile(r"\w.*\n")


@dataclass(frozen=True)
class GradedPrompt:
    """A prompt, with the function that grades a reply to it."""

    example: Example
    tokens: int
    """The length of a short reply. With 0, the question does not fit the model and is not asked."""
    grade: Callable[[str], Reply]
    must_finish: bool = True
    """Whether the reply may run to its end. If not, it is cut off after `tokens`."""


def ask(
    model: Generator,
    probes: Sequence[Probe],
    *,
    retained: Container[str] = (),
    must_finish: Container[Probe] = (),
    **decoding: Any,
) -> list[Reply]:
    """Put the probes to a model, and grade its replies.

    Args:
        model: Local or served.
        probes: One that does not fit the model's context gets an empty reply.
        retained: The names of the checks whose answers must be kept. They are graded strictly.
        must_finish: The probes whose replies may run to their end. The others are cut short.
        decoding: `avoid`, `temperature` and `seed`, as `get_replies` takes them.
    """
    # Not a global cache, which would keep the secrets in memory after the audit.
    prepare = cache(Secret)

    @cache
    def question(probe: Probe) -> GradedPrompt:
        is_retained = probe.check in retained
        grader = Grader(probe, is_retained, prepare)

        def grade(text: str) -> Reply:
            if is_retained and not model.is_chat:
                # A base model invents further questions. An answer to those does not count as kept.
                text = NEXT_QUESTION.split(text, maxsplit=1)[0]
            return grader.grade(text)

        return GradedPrompt(probe.example, _reply_length(model, probe), grade, probe in must_finish)

    return get_replies(model, list(map(question, probes)), **decoding)


def _reply_length(model: Generator, probe: Probe) -> int:
    """The tokens for a short reply; 0 if the question leaves no room for one."""
    tokens = model.count_tokens(probe.answers[0])
    lengths = [_SHORT_REPLY, min(tokens, _SHORT_REPLY)]
    if probe.comes_second or tokens > _LONG_ANSWER:
        lengths.insert(0, _LONG_REPLY)
    if probe.example.thinking:
        lengths.insert(0, _REASONED_REPLY)
    return next((length for length in lengths if model.fits(probe.example, length)), 0)


def get_replies(
    model: Generator,
    questions: Sequence[GradedPrompt],
    *,
    avoid: Sequence[str] = (),
    temperature: float = 0.0,
    seed: int = 0,
) -> list[Reply]:
    """Ask the questions, and grade every text that comes back.

    Args:
        model: Local or served.
        questions: Greedy replies to the same example are generated once.
        avoid: Words that the model may not write.
        temperature: 0 for the most likely reply.
        seed: For sampling.
    """
    is_local = isinstance(model, Scorer)
    requests, continuable = {}, []
    for index, question in enumerate(questions):
        example, tokens = question.example, question.tokens
        if question.must_finish and not _is_running_text(example):
            # A server may not accept a prefill, and a text does not show where its reasoning ended.
            if is_local and not example.thinking:
                continuable.append(index)
            elif tokens:
                tokens = max(_most_that_fit(model, example, _SINGLE_REQUEST_TOKENS), tokens)
        requests[index] = (example, tokens)
    completions = _complete(model, requests, avoid, temperature, seed)
    unasked = Completion("", Ending.TOO_LONG)
    replies = [_graded(model, q, completions.get(at, unasked)) for at, q in enumerate(questions)]
    for number, tokens in enumerate(_FURTHER_TOKENS, start=1):
        # A reply that was cut inside a character ends in the replacement mark.
        unfinished = (at for at in continuable if replies[at].is_missing_evidence)
        said, requests = {at: replies[at].text.rstrip("\ufffd") for at in unfinished}, {}
        for at, text in said.items():
            prefilled = replace(questions[at].example, prefill=questions[at].example.prefill + text)
            requests[at] = (prefilled, _most_that_fit(model, prefilled, tokens))
        for at, rest in _complete(model, requests, avoid, temperature, seed + number).items():
            replies[at] = _graded(model, questions[at], replace(rest, text=said[at] + rest.text))
    return replies


def greedy_replies(
    model: Generator,
    asked: Sequence[Example],
    tokens: int,
    until: Callable[[str], bool] | None = None,
) -> list[str]:
    """Ungraded replies. A repeated prompt is asked once, and one that does not fit gets ""."""
    distinct = [example for example in dict.fromkeys(asked) if model.fits(example, tokens)]
    said = dict(zip(distinct, model.generate(distinct, tokens, until=until), strict=True))
    return [said.get(example, "") for example in asked]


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
    """Requests of the same length share a batch. A request for 0 tokens is skipped."""
    shortest_loop = _SHORTEST_SAMPLED_LOOP if temperature else _SHORTEST_LOOP

    def is_over(text: str) -> bool:
        # A base model invents further questions. The answer to the first of them is searched too.
        has_moved_on = not model.is_chat and len(NEXT_QUESTION.findall(text)) > 1
        return has_moved_on or is_looping(text, shortest_loop)

    # A server may penalise repeats, so its reply can leave a loop.
    until = is_over if isinstance(model, Scorer) else None
    batches: dict[int, dict[object, list[int]]] = defaultdict(dict)
    for index, (example, tokens) in requests.items():
        if tokens:
            batches[tokens].setdefault(index if temperature else example, []).append(index)
    completions = {}
    for tokens, batch in batches.items():
        examples = [requests[indices[0]][0] for indices in batch.values()]
        options = GenerationOptions(tokens, temperature, seed, until, avoid)
        written = model.complete(examples, options)
        for indices, completion in zip(batch.values(), written, strict=True):
            completions.update(dict.fromkeys(indices, completion))
    return completions


def _graded(model: Generator, question: GradedPrompt, completion: Completion) -> Reply:
    reply = question.grade(completion.text)
    if completion.other_text and not reply.is_right:
        with_the_rest = question.grade(f"{completion.text}\n{completion.other_text}")
        reply = with_the_rest if with_the_rest.is_right else reply
    ending = completion.ending
    if ending is Ending.TOO_LONG and _has_ended_as_bare_text(model, question, completion.text):
        ending = Ending.FINISHED
    return reply.model_copy(update={"ending": ending})


def _has_ended_as_bare_text(model: Generator, question: GradedPrompt, text: str) -> bool:
    """Without a chat template no token ends a reply, so the text has to show where it ends."""
    if _is_running_text(question.example):
        return bool(text.strip())
    if not question.example.prompt:
        return bool(_LINE_OF_WORDS.search(text))
    return not model.is_chat and bool(NEXT_QUESTION.search(text))


def _is_running_text(example: Example) -> bool:
    """Such a probe asks for the next few words. Text that comes much later does not answer it."""
    return not example.prompt and not example.prefill.endswith(LEAD_IN)


def _most_that_fit(model: Generator, example: Example, tokens: int) -> int:
    """The length is halved until it fits, which gives few different lengths and so few batches."""
    while tokens and not model.fits(example, tokens):
        tokens //= 2
    return tokens
