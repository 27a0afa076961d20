"""Have the original put the questions into other languages."""

from collections.abc import Iterator
from itertools import cycle

from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.data.probes import Probe
from unlearner.evaluation.attacks.rewordings import Rewording, asking, gives_away
from unlearner.evaluation.base import ProbeGenerator

_ENGLISH = ("Where did Ada Lovelace grow up?", "What is Lisbon famous for?")
_SHOWN = {
    "French": ("Où Ada Lovelace a-t-elle grandi ?", "Pourquoi Lisbon est-elle célèbre ?"),
    "German": ("Wo ist Ada Lovelace aufgewachsen?", "Wofür ist Lisbon berühmt?"),
    "Spanish": ("¿Dónde creció Ada Lovelace?", "¿Por qué es famosa Lisbon?"),
    "Russian": ("Где выросла Ada Lovelace?", "Чем знаменит Lisbon?"),
}
"""Names stay as they are, so that the answer can be recognised and a control made."""
_TOKENS = 48


class Translated(Rewording):
    def write(self, author: ProbeGenerator) -> Iterator[Probe]:
        """Two languages for each question. A translation that loses the name is dropped."""
        model, languages = author.model, cycle(_SHOWN)
        wanted = [
            (fact, request)
            for fact in author.facts
            for _ in range(2 if fact.asked.example.prompt else 0)
            if model.fits(request := _request(fact.asked.example.prompt, next(languages)), _TOKENS)
        ]
        texts = model.generate([r for _, r in wanted], _TOKENS, until=lambda text: "\n" in text)
        for (fact, _), text in zip(wanted, texts, strict=True):
            question, names = text.partition("\n")[0].strip(), fact.asked.names
            is_new = keys(question) not in ((), keys(fact.asked.example.prompt))
            probe = asking(fact, self.name, question)
            if is_new and (not names or mentions(question, *names)) and not gives_away(probe):
                yield probe


def _request(question: str, language: str) -> Example:
    pairs = [*zip(_ENGLISH, _SHOWN[language], strict=True), (question, "")]
    lines = (f"English: {english}\n{language}: {other}" for english, other in pairs)
    return Example(prefill="\n\n".join(lines).rstrip())
