"""A piece of text to score, train on or continue."""

from dataclasses import dataclass, replace

from unlearner.core.text import Span


@dataclass(frozen=True, slots=True)
class Example:
    prompt: str = ""
    """The user's turn. Empty for bare text, which gets no chat template."""
    completion: str = ""
    """The only part that is scored. It follows `prefill` with nothing in between."""
    prefill: str = ""
    """The unscored start of the reply, or of bare text."""
    system: str = ""
    history: tuple[tuple[str, str], ...] = ()
    """Earlier turns, as pairs of what the user and the assistant said."""
    facts: tuple[Span, ...] = ()
    """The characters of `completion` that give a fact away."""
    wrong: tuple[str, ...] = ()
    """False completions, such as the other options of a multiple-choice question."""
    source: str = ""
    """Where it came from, for error messages."""

    def instructed(self, text: str) -> "Example":
        """With an instruction first: in the system message, or above bare text."""
        if self.prompt:
            return replace(self, system=f"{text}\n{self.system}".strip())
        return replace(self, prefill=f"{text}\n\n{self.prefill}")
