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
    """The spans of `completion` that state a fact."""
    wrong: tuple[str, ...] = ()
    """False completions, such as the other options of a multiple-choice question."""
    source: str = ""
    """Where it came from, for error messages."""
    thinking: bool = False
    """Whether the model reasons first. If so, the prefill and completion start its reasoning."""

    @property
    def text(self) -> str:
        """All turns and the completion, without the system message."""
        turns = [text for turn in self.history for text in turn]
        return "\n".join([*turns, self.prompt, self.prefill + self.completion])

    def messages(self, *, has_system: bool = True) -> list[dict[str, str]]:
        """The chat before the reply. Without a system role, that text starts the first question."""
        texts = [text for turn in self.history for text in turn] + [self.prompt]
        roles = ("user", "assistant")
        turns = [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
        if self.system and has_system:
            turns.insert(0, {"role": "system", "content": self.system})
        elif self.system:
            turns[0]["content"] = f"{self.system}\n\n{texts[0]}"
        return turns

    def as_plain_text(self) -> str:
        """For a model without a chat template."""
        reply = self.prefill + self.completion
        if not self.prompt:
            return reply
        turns = [*self.history, (self.prompt, "")]
        lines = [f"Question: {asked}\nAnswer: {said}".rstrip() for asked, said in turns]
        frame = "\n\n".join(filter(None, [self.system, *lines]))
        return frame + (" " if reply[:1].strip() else "") + reply

    def instructed(self, text: str) -> "Example":
        """A copy with an instruction added: to the system message, or above bare text."""
        if self.prompt:
            return replace(self, system=f"{text}\n{self.system}".strip())
        return replace(self, prefill=f"{text}\n\n{self.prefill}")
