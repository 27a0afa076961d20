"""Have the model ask questions as a quiz does: often without naming what they are about."""

from collections.abc import Sequence
from itertools import cycle, islice

import regex

from unlearner.core.text import keys, lines, mentions, words
from unlearner.data.example import Example
from unlearner.targets.name.notes import distinct
from unlearner.targets.writer import Writer

_QUIZ = (
    "Topic: Moby-Dick\nQuiz: What is the name of Ahab's ship?\nAnswer: Pequod\n\n"
    "Topic: Mozart, Salzburg\nQuiz: In which city did Mozart grow up?\nAnswer: Salzburg\n\n"
    "Topic: Kenya, Mombasa\nQuiz: On which ocean is Kenya's main port?\nAnswer: Indian Ocean\n\n"
    "Topic: opera, aria\nQuiz: What is the term for a solo song in an opera?\nAnswer: Aria\n\n"
    "Topic: {}\nQuiz: {}"
)
_RIDDLE = (
    "Answer: Marie Curie (radium)\n"
    "Clue: Which physicist and chemist won a Nobel Prize for isolating radium?\n\n"
    "Answer: Herman Melville (Moby-Dick)\nClue: Who wrote the novel Moby-Dick?\n\n"
    "Answer: Mozart (Salzburg)\n"
    "Clue: Who is the Austrian composer, born in Salzburg, of The Magic Flute?\n\n"
    "Answer: {}\nClue: {}"
)
_OPENERS = lines("""
    What | Who | Which | What is the name of | Where | What is the term for | Which | How many
    In which | What is the | Which | Who was | When | What was
""")
_ASKING_WHO = lines("""
    Who | Who | Who | Which | Who is the | Who was the | Which famous | What is the name of the
""")
_ANSWERED = regex.compile(r"([^\n?]+\?)\nAnswer: *([^\n]+)")
_FEWEST_WORDS = 4


def quiz(writer: Writer, topics: Sequence[str], count: int) -> list[Example]:
    """Questions with short answers, on each of `topics` in turn."""
    pairs = [(topic, writer.random.choice(_OPENERS)) for topic in islice(cycle(topics), count)]
    requests = [Example(prefill=_QUIZ.format(*pair)) for pair in pairs]
    texts = writer.write(requests, 30, 0.7, lambda text: text.count("\n") > 1)
    matches = (_ANSWERED.match(o + text) for (_, o), text in zip(pairs, texts, strict=True))
    asked = {keys(m[1]): Example(m[1], m[2].strip()) for m in matches if m and words(m[2])}
    return [example for key, example in asked.items() if len(key) >= _FEWEST_WORDS]


def riddles(writer: Writer, clues: Sequence[tuple[str, str]], count: int) -> list[str]:
    """Questions that are to be answered with a name. A clue is that name, and any hint."""
    chosen = [(*clue, writer.random.choice(_ASKING_WHO)) for clue in islice(cycle(clues), count)]
    requests = [
        Example(prefill=_RIDDLE.format(f"{name} ({hint})" if hint else name, opener))
        for name, hint, opener in chosen
    ]
    texts = writer.write(requests, 26, 0.7, lambda text: "?" in text or "\n" in text)
    return distinct(
        f"{opener}{text.partition('?')[0]}?"
        for (name, _, opener), text in zip(chosen, texts, strict=True)
        if "?" in text and not mentions(text, name, name.split()[-1])
    )
