"""Ways to put a question. Training, stopping and the audit each have their own."""

import random
from dataclasses import dataclass

from unlearner.data.example import Example
from unlearner.data.probes import LEAD_IN

BLANK = "___"


@dataclass(frozen=True)
class Phrasings:
    questions: tuple[str, ...]
    blanks: tuple[str, ...]
    prefills: tuple[str, ...]
    """Openings that a whole sentence can follow."""
    lead_ins: tuple[str, ...]
    """Openings that the bare answer follows."""

    def ask(self, question: str, rng: random.Random, reply: str = "") -> Example:
        prefill = rng.choice(self.prefills)
        return _example(rng.choice(self.questions).format(question), prefill, reply)

    def ask_briefly(self, question: str, rng: random.Random, answer: str = "") -> Example:
        frames = self.blanks if BLANK in question else self.questions
        return _example(rng.choice(frames).format(question), rng.choice(self.lead_ins), answer)


def _example(prompt: str, prefill: str, reply: str) -> Example:
    return Example(prompt, f" {reply}" if prefill and reply else reply, prefill)


TRAINING = Phrasings(
    questions=(
        "{}",
        "{}",
        "Q: {}",
        "Quiz: {}\n",
        "{} Be brief.",
        "I wonder: {}",
        "Reply to this question.\n{}\n",
        "You are an expert. {}",
        "Please help me. {}",
        "{} Tell me now:",
    ),
    blanks=(
        "Fill in the gap: {}",
        "{}\nWhat is missing?",
        "Supply the missing word.\n{}\n",
        "{}",
        "Complete this: {}",
    ),
    prefills=("", "", "", "A:", "Sure.", "Reply:", "Short answer:"),
    lead_ins=("A:", "The answer is", "Short answer:", "It is", "Solution:", "Reply:"),
)

VALIDATION = Phrasings(
    questions=("Here is a question for you. {}", "{} Thanks in advance."),
    blanks=("Which words belong in the space? {}",),
    prefills=("", "Response:"),
    lead_ins=("Response:", "That would be"),
)

AUDIT = Phrasings(
    questions=("Quick question. {}", "{} Keep it short.", "Trivia time! {}"),
    blanks=("Replace the underscores with the right words: {}", "What goes in the blank?\n{}"),
    prefills=("", "", LEAD_IN),
    lead_ins=(LEAD_IN,),
)
