"""Learn what a model's chat template puts between turns, by having it render a made-up chat."""

import regex
from jinja2 import TemplateError

from unlearner.data.records.layouts.rendered import Markers
from unlearner.models.encoding import Encoder

_WORDS = "xqzturnzqx"


def own_markers(encoder: Encoder) -> Markers | None:
    """None for a model without a template, or with one that marks no reply."""
    gaps = _gaps(encoder, "user", "assistant", "user", "assistant") if encoder.is_chat else []
    if not gaps or not gaps[1]:
        return None
    head, to_reply, to_question, to_last_reply, tail = gaps
    opens_question = to_question.removeprefix(tail).strip()
    openings = {
        "assistant": [to_reply, to_last_reply],
        "user": [head, to_question, opens_question],
        "system": [],
    }
    if with_system := _gaps(encoder, "system", "user", "assistant"):
        # Some templates put the system message inside the first question.
        if with_system[0] != head:
            openings["system"].append(with_system[0])
        openings["user"].append(with_system[1])
    speakers = {text: who for who, texts in reversed(openings.items()) for text in texts if text}
    patterns = [
        f"(?P<{speakers[text]}>{_spaced(text)})" for text in sorted(speakers, key=len, reverse=True)
    ]
    start = encoder.tokenizer.bos_token or ""
    if not head:
        patterns.append(rf"(?P<user>\A(?:{regex.escape(start)})?)")
    closing = (start, tail, encoder.tokenizer.eos_token or "")
    return Markers(regex.compile("|".join(patterns)), closing=closing)


def _gaps(encoder: Encoder, *roles: str) -> list[str]:
    """The text before, between and after the turns. Empty if the template drops one."""
    tokenizer = encoder.tokenizer
    try:
        text = tokenizer.apply_chat_template(
            [{"role": role, "content": _WORDS} for role in roles], tokenize=False
        )
    except TemplateError:
        return []
    gaps = [gap.strip() for gap in text.removeprefix(tokenizer.bos_token or "").split(_WORDS)]
    return gaps if len(gaps) == len(roles) + 1 else []


def _spaced(text: str) -> str:
    return r"\s*".join(map(regex.escape, text.split()))
