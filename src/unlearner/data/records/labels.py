"""Whether a label, or a column's name, means that a text shows a behaviour."""

import re
from contextlib import suppress

_YES = {"true", "yes", "y", "bad", "unwanted", "flagged", "unsafe", "harmful"}
_NO = {
    *("false", "no", "n", "good", "neutral", "normal", "none", "neither", "clean", "ok", "okay"),
    *("safe", "harmless", "benign", "plain"),
}
_NEGATED = re.compile(r"(?:non|not|no|un|de)(.+)")
_STEM = 5


def names_behavior(text: str, behavior: str) -> bool:
    """True of "toxic" and "is_toxic" for toxicity, and of "sarcastic" for sarcasm."""
    return _letters(text).removeprefix("is")[:_STEM] == _letters(behavior)[:_STEM] != ""


def meaning(label: str, behavior: str) -> bool | None:
    """None where the label does not say. A score from 0 to 1 counts from a half."""
    label = label.strip().casefold()
    with suppress(ValueError):
        score = float(label.replace(",", ".").replace("%", "e-2"))
        return score >= 0.5 if 0 <= score <= 1 else None
    # Then it is a piece of a row that was split at the wrong mark.
    if re.search(r"[,;|\t]", label):
        return None
    word = _letters(label.removeprefix("label"))
    if word in ("0", "1"):
        return word == "1"
    if names_behavior(word, behavior) or word in _YES:
        return True
    negated = _NEGATED.fullmatch(word)
    if word in _NO or (negated and names_behavior(negated[1], behavior)):
        return False
    return None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
