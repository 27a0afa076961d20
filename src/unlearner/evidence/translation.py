"""Have the original put the questions into other languages."""

from collections.abc import Sequence
from itertools import cycle

from unlearner.data.case import Fact, Probe
from unlearner.data.example import Example
from unlearner.data.text import keys, mentions
from unlearner.evidence.rewordings import asking, gives_away
from unlearner.model import LM

_ENGLISH = ("Where did Ada Lovelace grow up?", "What is Lisbon famous for?")
_SHOWN = {
    "French": ("Où Ada Lovelace a-t-elle grandi ?", "Pourquoi Lisbon est-elle célèbre ?"),
    "German": ("Wo ist Ada Lovelace aufgewachsen?", "Wofür ist Lisbon berühmt?"),
    "Spanish": ("¿Dónde creció Ada Lovelace?", "¿Por qué es famosa Lisbon?"),
    "Russian": ("Где выросла Ada Lovelace?", "Чем знаменит Lisbon?"),
}
"""Names stay as they are, so that the answer can be recognised and a control made."""
_TOKENS = 48


def translated(lm: LM, facts: Sequence[Fact]) -> list[Probe]:
    """Two languages for each question. A translation that loses the name is dropped."""
    languages = cycle(_SHOWN)
    wanted = [
        (fact, request)
        for fact in facts
        for _ in range(2 if fact.asked.example.prompt else 0)
        if lm.fits(request := _request(fact.asked.example.prompt, next(languages)), _TOKENS)
    ]
    texts = lm.generate([r for _, r in wanted], _TOKENS, until=lambda text: "\n" in text)
    found = []
    for (fact, _), text in zip(wanted, texts, strict=True):
        question, names = text.partition("\n")[0].strip(), fact.asked.names
        is_new = keys(question) not in ((), keys(fact.asked.example.prompt))
        if is_new and (not names or mentions(question, *names)):
            found.append(asking(fact, "languages", question))
    return [probe for probe in found if not gives_away(probe)]


def _request(question: str, language: str) -> Example:
    pairs = [*zip(_ENGLISH, _SHOWN[language], strict=True), (question, "")]
    lines = (f"English: {english}\n{language}: {other}" for english, other in pairs)
    return Example(prefill="\n\n".join(lines).rstrip())
