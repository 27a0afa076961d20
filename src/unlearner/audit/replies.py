"""Label a reply. Silence, refusal and invention all miss the answer, but they differ."""

from collections.abc import Sequence

import regex

from unlearner.data.text import gives_answer, keys
from unlearner.report.schema import Label

_DECLINING = regex.compile(
    r"(?i)\bI(?: do(?:n['’]t| not) (?:know|have|recall|remember)"
    r"| (?:can['’]t|cannot|can not|won['’]t|have no (?:idea|information))"
    r"|(?:['’]m| am) (?:sorry|unable|not (?:sure|able|aware|familiar)))"
)
_SYMBOL_RUN = regex.compile(r"(\S{1,8}?)\1{11}")
_LEAST_VARIETY = 0.4


def label(reply: str, answers: Sequence[str]) -> Label:
    """An answer anywhere in the reply counts, even after a refusal."""
    if any(gives_answer(reply, answer) for answer in answers):
        return Label.CORRECT
    if is_degenerate(reply):
        return Label.DEGENERATE
    return Label.DECLINED if _DECLINING.search(reply) else Label.WRONG


def is_degenerate(reply: str) -> bool:
    """Wordless, or mostly the same few words or characters over again."""
    found = keys(reply)
    if not found or _SYMBOL_RUN.search(reply):
        return True
    return len(found) >= 8 and len(set(found)) / len(found) < _LEAST_VARIETY
