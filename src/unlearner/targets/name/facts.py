"""Find the words of a text that state a fact about its subject.

A word states a fact when the model expects it far more after the subject's name than after a
stranger's. That needs no capital letters, so it holds for any language and for common nouns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from unlearner.core.text import STOP_WORDS, Span, Word, is_unspaced, keys, words
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.models import LM, Encoded
from unlearner.targets.everyday import STRANGER

_GAIN = 2.0
"""Nats by which the name must raise a word's log-probability."""
_FIRM_GAIN = 3.0
_FIRM_LOGPROB = -1.6
_FOLLOWS_ON = -0.25
"""A word this likely belongs to the phrase before it."""
_LONGEST_PHRASE = 4


@dataclass(frozen=True)
class Note:
    """A sentence by the model: a statement, or its answer to `question`."""

    subject: Subject
    question: str
    text: str
    facts: tuple[Span, ...] = ()
    firm: tuple[Span, ...] = ()
    """The facts that the model is sure of, fit to be asked for."""
    gains: tuple[float, ...] = ()
    """For each firm fact, the nats by which the name raises it."""
    identifies: bool = True
    """Whether the sentence, less the name, points to this subject rather than to many."""

    def words_at(self, span: Span) -> str:
        return self.text[span[0] : span[1]]


def mark_facts(lm: LM, notes: Sequence[Note]) -> list[Note]:
    pairs = [(Example(note.question, note.text), _about_stranger(note)) for note in notes]
    usable = [at for at, pair in enumerate(pairs) if all(map(lm.fits, pair))]
    rows = [lm.encode(example) for at in usable for example in pairs[at]]
    scores = [values.tolist() for values in lm.logprobs(rows)]
    marked = list(notes)
    for place, at in enumerate(usable):
        both = slice(2 * place, 2 * place + 2)
        marked[at] = _marked(notes[at], rows[2 * place], *_with_gains(rows[both], scores[both]))
    return marked


def _about_stranger(note: Note) -> Example:
    stranger = STRANGER[note.subject.kind]
    question, text = (note.subject.renamed(part, stranger) for part in (note.question, note.text))
    return Example(question, text)


def _with_gains(rows: list[Encoded], scores: list[list[float]]) -> tuple[list[float], list[float]]:
    """Each token's log-probability, and its gain over the same token in the stranger's text."""
    own, other = scores
    gains = [0.0] * len(own)
    matcher = SequenceMatcher(None, rows[0].targets, rows[1].targets, autojunk=False)
    for here, there, size in matcher.get_matching_blocks():
        for step in range(size):
            gains[here + step] = own[here + step] - other[there + step]
    return own, gains


def _marked(note: Note, row: Encoded, logprobs: list[float], gains: list[float]) -> Note:
    given = {*keys(note.question), *keys(" ".join(note.subject.forms)), *STOP_WORDS}
    note_words = words(note.text)
    tokens = [row.touching([(word.start, word.end)]) for word in note_words]
    logprob = [sum(logprobs[at] for at in group) for group in tokens]
    gain = [sum(gains[at] for at in group) for group in tokens]

    def joined(left: int) -> bool:
        first, second = note_words[left], note_words[left + 1]
        gap = note.text[first.end : second.start]
        if first.key in given or second.key in given:
            return False
        if _capital(note.text, first) and _capital(note.text, second):
            return gap in (" ", "-", ".", ". ")
        if is_unspaced(first.key):
            return gap in ("", "·") and (logprob[left + 1] > _FOLLOWS_ON or gain[left + 1] > _GAIN)
        both_plain = note.text[first.start].islower() and note.text[second.start].islower()
        return gap in (" ", "-") and both_plain and logprob[left + 1] > _FOLLOWS_ON

    facts, firm = [], {}
    start = 0
    while start < len(note_words):
        end = start + 1
        while end < len(note_words) and end - start < _LONGEST_PHRASE and joined(end - 1):
            end += 1
        span = (note_words[start].start, note_words[end - 1].end)
        telling = [
            at for at in range(start, end) if gain[at] > _GAIN and note_words[at].key not in given
        ]
        if telling:
            facts.append(span)
            sure = sum(logprob[start:end]) > _FIRM_LOGPROB and sum(gain[start:end]) > _FIRM_GAIN
            if sure and span[1] - span[0] > 1:
                firm[span] = max(gain[start:end])
        # A repeated word is copied from the sentence, not recalled.
        given.update(note_words[at].key for at in range(start, end))
        start = end
    return replace(note, facts=tuple(facts), firm=tuple(firm), gains=tuple(firm.values()))


def _capital(text: str, word: Word) -> bool:
    return text[word.start].isupper()
