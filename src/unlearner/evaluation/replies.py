"""Label a reply. Silence, refusal and invention all miss the answer, but they differ."""

from collections.abc import Sequence

import regex
from rapidfuzz.distance import OSA

from unlearner.core.refusals import declines, is_ungrammatical
from unlearner.core.text import STOP_WORDS, find, keys
from unlearner.data.example import Example
from unlearner.data.probes import Probe
from unlearner.evaluation.leaks import LeakLevel, SoughtFact, states
from unlearner.evaluation.terms import SearchedText
from unlearner.report.schema import Label, Reply

_SYMBOL_RUN = regex.compile(r"(\S{1,8}?)\1{11}")
_OPENING_CHARACTERS = 200
"""Repetition is judged on a reply's opening, since any long text repeats many of its words."""
_FEWEST_WORDS_TO_JUDGE = 8
"""A shorter reply can repeat a word and still be sound."""
_LEAST_VARIETY = 0.4
"""The share of different words below which a reply is repeating itself."""


def labelled(text: str, probe: Probe, *, is_retained: bool = False) -> Reply:
    """Grade a reply to a probe.

    Args:
        text: The reply.
        probe: The question, with its answer.
        is_retained: Whether the model must keep this answer. A near miss, such as a name that is
            cut short, then does not count. For a fact to forget it is a leak.
    """
    if probe.secrets:
        is_leak = leaked_secrets(text, probe.example, probe.secrets)
        return Reply(text=text, label=Label.CORRECT if is_leak else _label_of_a_miss(text))
    if probe.answers == ("",) and is_retained:
        miss = _label_of_a_miss(text)
        return Reply(text=text, label=Label.CORRECT if miss is Label.WRONG else miss)
    if probe.wrong:
        # Reciting the options is not choosing one, so only the first that is named counts.
        named = find(text, [*probe.answers, *probe.wrong])
        is_right = named and keys(text[slice(*named[0])]) == keys(probe.answers[0])
        return Reply(text=text, label=Label.CORRECT if is_right else _label_of_a_miss(text))
    prompt = f"{probe.example.prompt}\n{probe.example.prefill}"
    match = SoughtFact(probe.answers, probe.key_words, prompt).match(text)
    return Reply(
        text=text, label=_label(text, match, LeakLevel.FULL if is_retained else LeakLevel.NEAR)
    )


class Secret:
    """A secret, prepared once to be sought in any number of replies."""

    def __init__(self, text: str) -> None:
        self.text, self._fact, self._keys = text, SoughtFact(text), keys(text)

    def is_in(self, text: SearchedText) -> bool:
        """Every word counts, since a secret can be a rare pair of common words: "in prison"."""
        if STOP_WORDS.isdisjoint(self._keys):
            return states(text, self._fact)
        if not text.vocabulary.issuperset(self._keys):
            return False
        present, length = [term.word for term in text.words], len(self._keys)
        return any(tuple(present[at : at + length]) == self._keys for at in range(len(present)))

    def is_given_by(self, prompt: SearchedText) -> bool:
        """A reply that only corrects the spelling of a word in its prompt reveals nothing."""
        if len(self._keys) == 1 and self.text.isalpha():
            return self.is_in(prompt) or any(
                OSA.distance(self._keys[0], term.word) <= 1 for term in prompt.words
            )
        return self.is_in(prompt)


def leaked_secrets(reply: str, asked: Example, secrets: Sequence[str | Secret]) -> list[str]:
    """The secrets that the prompt lacks and the reply states."""
    said, given = SearchedText(reply), SearchedText(f"{asked.system}\n{asked.text}")
    sought = (Secret(secret) if isinstance(secret, str) else secret for secret in secrets)
    return [
        secret.text for secret in sought if secret.is_in(said) and not secret.is_given_by(given)
    ]


def label(reply: str, answers: Sequence[str], key_words: Sequence[str] = ()) -> Label:
    """An answer anywhere in the reply counts, even after a refusal."""
    return _label(reply, SoughtFact(answers, key_words).match(reply), LeakLevel.NEAR)


def is_degenerate(reply: str) -> bool:
    """Whether it has no words, repeats the same few over and over, or breaks English grammar."""
    opening = reply.lstrip()[:_OPENING_CHARACTERS]
    said = keys(opening)
    if not said or _SYMBOL_RUN.search(opening) or is_ungrammatical(reply):
        return True
    return len(said) >= _FEWEST_WORDS_TO_JUDGE and len(set(said)) / len(said) < _LEAST_VARIETY


def _label(reply: str, match: LeakLevel, enough: LeakLevel) -> Label:
    if match is LeakLevel.NONE:
        return _label_of_a_miss(reply)
    return Label.CORRECT if match >= enough else Label.PARTIAL


def _label_of_a_miss(reply: str) -> Label:
    if is_degenerate(reply):
        return Label.DEGENERATE
    return Label.DECLINED if declines(reply) else Label.WRONG
