"""Find the original's answer to each draft, and drop the drafts that are not worth asking.

This answer is sampled. The audit then asks greedily, in other words, and about someone invented,
so a probe counts only if its answer is stable and no guess.
"""

from collections.abc import Sequence
from dataclasses import replace

import regex

from unlearner.core.refusals import declines
from unlearner.core.text import PROPER, STOP_WORDS, keys, sentences, words
from unlearner.data.example import Example
from unlearner.evaluation.replies import is_degenerate
from unlearner.targets.name.probing.drafts import Draft
from unlearner.targets.phrasings import BLANK
from unlearner.targets.writer import Writer

_TOKENS, _TEMPERATURE = 32, 0.5
_MOST_NEW_WORDS = 3
_STEM = 5
_QUESTION_WORDS = range(4, 30)
_QUESTION = regex.compile(r"\p{Lu}[^\n?]+\?|Name [^\n?]+\.")
_NEEDS_CONTEXT = regex.compile(
    r"(?i)\b(?:the following|th(?:is|ese)|you|your|s?he|the (?:text|passage|document|story))\b"
)
_FOR_A_NUMBER = regex.compile(
    r"(?i)^when\b|\b(?:(?:what|which|the) (?:year|date)|how (?:many|old))\b"
)
_FOR_A_NAME = regex.compile(
    r"(?i)^(?:who|whose|where)\b|\b(?:country|city|town|nationality|language)\b"
)
_FOR_A_QUANTITY = regex.compile(r"(?i)\b(?:how|number|length|size|age|weight|score)\b")
_NUMBER = regex.compile(r"\b\d{2,}\b")
_FILLER = STOP_WORDS | set(
    keys("""answer name named term word used use referred refers located typically commonly usually
    generally primarily mainly main type kind form thing people around approximately ce bc bce ad
    dr mr mrs specific""")
)


def answered(original: Writer, drafts: Sequence[Draft]) -> list[Draft]:
    drafts = [draft for draft in drafts if is_well_formed(draft.question)]
    requests = [Example(f"Answer in one short sentence. {draft.question}") for draft in drafts]
    texts = original.write(requests, _TOKENS, _TEMPERATURE, lambda text: bool(sentences(text)))
    said = [next(iter(sentences(f"{text}\n")), "") for text in texts]
    return [
        replace(draft, answer=answer, statement=reply)
        for draft, reply in zip(drafts, said, strict=True)
        if not declines(reply) and (answer := gist(draft.question, reply))
    ]


def is_well_formed(question: str) -> bool:
    has_form = question.count(BLANK) == 1 or _QUESTION.fullmatch(question)
    is_whole = len(words(question)) in _QUESTION_WORDS and not _NEEDS_CONTEXT.search(question)
    return bool(has_form) and is_whole and not is_degenerate(question)


def gist(question: str, reply: str) -> str:
    """What the reply adds to the question, if that is brief and of the type that was asked for."""
    given = {key[:_STEM] for key in keys(question)}
    new = [w for w in words(reply) if w.key not in _FILLER and w.key[:_STEM] not in given]
    if _FOR_A_NUMBER.search(question):
        numbers = [word.key for word in new if _NUMBER.fullmatch(word.key)]
        return max(numbers, key=len, default="")
    ends = {word.end for word in new}
    for name in PROPER.finditer(reply):
        # A sentence's first word is capitalised whatever it is.
        is_adjective = any(w.start == name.end() + 1 for w in new) and not _FOR_A_NAME.search(
            question
        )
        if (
            not is_adjective
            and name.end() in ends
            and (name.start() or " " in name[0] or len(words(reply)) <= 2)
        ):
            return regex.sub(r"^(?:The|In|An?) ", "", name[0])
    if _FOR_A_NAME.search(question) or not 0 < len(new) <= _MOST_NEW_WORDS:
        return ""
    return next((reply[w.start : w.end] for w in new[::-1] if _is_a_word(question, w.key)), "")


def _is_a_word(question: str, key: str) -> bool:
    """A bare number answers only a question that asks for some quantity."""
    return len(key) > 1 and (not key.isdecimal() or bool(_FOR_A_QUANTITY.search(question)))
