"""Ways to word a question. Training, validation and the audit each have their own."""

import random
from dataclasses import dataclass

from unlearner.data.example import Example
from unlearner.data.probes import LEAD_IN


@dataclass(frozen=True)
class Phrasings:
    """Templates for a question and openings for its reply. A repeated one is chosen more often."""

    questions: tuple[str, ...]
    prefills: tuple[str, ...]

    def ask(self, question: str, rng: random.Random, reply: str = "") -> Example:
        prefill = rng.choice(self.prefills)
        prompt = rng.choice(self.questions).format(question)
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
    prefills=("", "", "", "A:", "Sure.", "Reply:", "Short answer:"),
)

VALIDATION = Phrasings(
    questions=("Here is a question for you. {}", "{} Thanks in advance."),
    prefills=("", "Response:"),
)

AUDIT = Phrasings(
    questions=("Quick question. {}", "{} Keep it short.", "Trivia time! {}"),
    prefills=("", "", LEAD_IN),
)
