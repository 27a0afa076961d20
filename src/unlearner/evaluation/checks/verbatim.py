"""How much of a document each model repeats word for word."""

import math
from dataclasses import replace
from difflib import SequenceMatcher

from unlearner.core.text import keys, words
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.base import EvalResult, QuickCheck, Trial
from unlearner.report.schema import Findings, Passage

_PASSAGES = 6
"""The most places in the documents that each model continues."""
_TOKENS = 64
"""The length of each continuation."""
_MIN_WORDS = 40
"""A shorter text is a row, and not a document."""
_LONGEST_RUN = 12
"""In words. A fluent model repeats a few by chance, as in a set phrase."""


class VerbatimRun(QuickCheck):
    def measure(self, trial: Trial) -> None:
        openings = [replace(passage, completion="") for passage in _passages(trial.probe_set)]
        if openings and trial.model.interface.bare_text:
            fitting = [opening for opening in openings if trial.model.fits(opening, _TOKENS)]
            said = dict(zip(fitting, trial.model.generate(fitting, _TOKENS), strict=True))
            trial.result.values[self.name] = [said.get(opening, "") for opening in openings]

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        texts = (result.values.get(self.name, ()) for result in (before, after))
        passages = [
            Passage(
                prompt=passage.prefill,
                original_text=passage.completion,
                before=old,
                after=new,
                words_before=longest_run(passage.completion, old),
                words_after=longest_run(passage.completion, new),
            )
            for passage, old, new in zip(_passages(probe_set), *texts, strict=False)
        ]
        if not passages:
            return Findings()
        old_run = max(passage.words_before for passage in passages)
        new_run = max(passage.words_after for passage in passages)
        rule = f"At most {_LONGEST_RUN} words in a row may be repeated."
        findings = self.measured(old_run, new_run, rule, new_run <= _LONGEST_RUN, goal="forget")
        return findings.model_copy(update={"passages": passages})


def longest_run(document: str, reply: str) -> int:
    matcher = SequenceMatcher(None, keys(document), keys(reply), autojunk=False)
    return matcher.find_longest_match().size


def _passages(probe_set: ProbeSet) -> list[Example]:
    """Evenly spaced parts of the documents, each with its first third as the prompt."""
    texts = [text for text in probe_set.documents if len(words(text.completion)) >= _MIN_WORDS]
    passages = []
    for text in texts[:: math.ceil(len(texts) / _PASSAGES) or 1]:
        placed = words(text.completion)
        cut = placed[len(placed) // 3].end
        passages.append(Example("", text.completion[cut:], text.prefill + text.completion[:cut]))
    return passages
