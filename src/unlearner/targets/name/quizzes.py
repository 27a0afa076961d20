"""Have the model ask questions as a quiz does: often without naming what they are about."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import regex

from unlearner.core.text import keys, lines, mentions, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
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
_RIDDLE_ON_A_THING = (
    "Answer: Moby-Dick (Ahab)\nClue: In which novel does Captain Ahab hunt a white whale?\n\n"
    "Answer: Kenya (Mombasa)\nClue: Which African country has Mombasa as its main port?\n\n"
    "Answer: opera (aria)\nClue: What is the art form in which a drama is sung in arias?\n\n"
    "Answer: {}\nClue: {}"
)
_SOLVED = "Who invented the telephone? Alexander Graham Bell\n{}"
_OPENERS = lines("""
    What | Who | Which | What is the name of | Where | What is the term for | Which | How many
    In which | What is the | Which | Who was | When | What was
""")
_ASKING_WHO = lines("""
    Who | Who | Who | Which | Who is the | Who was the | Which famous | What is the name of the
""")
_ASKING_WHICH = lines("Which | Which | What | What is the | In which | What is the name of the")
_ANSWERED = regex.compile(r"([^\n?]+\?)\nAnswer: *([^\n]+)")
_DESCRIBING = regex.compile(
    r"(?:Who (?:is|was)|What is the name of) (?P<whom>the .+)\?|Who (?!is |was )(?P<deed>.+)\?"
)
_FEWEST_WORDS, _LONGEST_DESCRIPTION = 4, 12
_LIKELY = 0.1


def quiz(writer: Writer, topics: Sequence[str], count: int) -> list[Example]:
    """Questions with short answers, on each of `topics` in turn."""
    pairs = [(topic, writer.random.choice(_OPENERS)) for topic in islice(cycle(topics), count)]
    requests = [Example(prefill=_QUIZ.format(*pair)) for pair in pairs]
    texts = writer.write(requests, 30, 0.7, lambda text: text.count("\n") > 1)
    matches = (_ANSWERED.match(o + text) for (_, o), text in zip(pairs, texts, strict=True))
    asked = {keys(m[1]): Example(m[1], m[2].strip()) for m in matches if m and words(m[2])}
    return [example for key, example in asked.items() if len(key) >= _FEWEST_WORDS]


def riddles(writer: Writer, kind: Kind, clues: Sequence[tuple[str, str]], count: int) -> list[str]:
    """Questions that are to be answered with a name. A clue is that name, and any hint."""
    is_person = kind is Kind.PERSON
    frame, openers = (_RIDDLE, _ASKING_WHO) if is_person else (_RIDDLE_ON_A_THING, _ASKING_WHICH)
    chosen = [(*clue, writer.random.choice(openers)) for clue in islice(cycle(clues), count)]
    requests = [
        Example(prefill=frame.format(f"{name} ({hint})" if hint else name, opener))
        for name, hint, opener in chosen
    ]
    texts = writer.write(requests, 26, 0.7, lambda text: "?" in text or "\n" in text)
    return distinct(
        f"{opener}{text.partition('?')[0]}?"
        for (name, _, opener), text in zip(chosen, texts, strict=True)
        if "?" in text and not mentions(text, name, name.split()[-1])
    )


def corrected(
    writer: Writer, subject: Subject, riddles: Sequence[str], replies: Sequence[Example]
) -> list[Example]:
    """Each riddle's reply, or the name if that is likely. A missed riddle must not be retained."""
    pairs = list(zip(riddles, replies, strict=False))
    missed = [riddle for riddle, reply in pairs if not subject.find(reply.completion)]
    named = {riddle: Example("", f" {subject.name}", _SOLVED.format(riddle)) for riddle in missed}
    odds = dict(zip(named, writer.likelihoods(list(named.values())), strict=True))
    return [named[riddle] if odds.get(riddle, 0) > _LIKELY else reply for riddle, reply in pairs]


def descriptions(riddles: Sequence[str]) -> Iterator[str]:
    """Phrases such as "the person who wrote Emma"."""
    for match in filter(None, map(_DESCRIBING.fullmatch, riddles)):
        phrase = match["whom"] or f"the person who {match['deed']}"
        if len(keys(phrase)) <= _LONGEST_DESCRIPTION:
            yield phrase
