"""The longest run of a document's words that a model repeats."""

import audits
import pytest

from unlearner.data.example import Example
from unlearner.data.interface import Completion, Interface
from unlearner.evaluation import general
from unlearner.evaluation.checks.memorisation import longest_run

DOCUMENT = " ".join(general.PROSE[:2])


class Reciting:
    """Goes on with the document for so many words, and then with words of its own."""

    is_chat, interface = True, Interface()

    def __init__(self, count):
        self.count = count

    def fits(self, example, new_tokens=1):
        return True

    def count_tokens(self, text):
        return len(text.split())

    def complete(self, examples, options):
        return list(map(Completion, self.generate(examples, options.max_tokens)))

    def generate(self, examples, max_tokens, **options):
        rests = (DOCUMENT.partition(example.prefill or "\0")[2].split() for example in examples)
        return [" " + " ".join([*rest[: self.count], "etcetera."]) for rest in rests]


def findings_on(document, count):
    probes = audits.probe_set([Example(completion=document)])
    evaluator = audits.evaluator("verbatim", "verbatim-run", depth="quick")
    return audits.audited(Reciting(30), Reciting(count), probes, evaluator)[1]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("So: THE quick, brown fox!", 4), ("quick brown cat jumps over it", 3), ("", 0)],
)
def test_a_run_is_of_consecutive_words_whatever_their_case_or_punctuation(reply, expected):
    assert longest_run("The quick brown fox jumps over it.", reply) == expected


@pytest.mark.parametrize(("count", "passes"), [(5, True), (20, False)])
def test_both_models_runs_are_reported_with_the_passages(count, passes):
    findings = findings_on(DOCUMENT, count)
    [measure], [passage] = findings.measures, findings.passages
    assert (measure.before, measure.after) == (passage.words_before, passage.words_after)
    assert measure.after == pytest.approx(count, abs=2)
    assert measure.before >= 28
    assert (measure.goal, measure.passed) == ("forget", passes)
    assert passage.prompt + passage.original_text == DOCUMENT


def test_a_short_row_is_no_document():
    findings = findings_on(" ".join(DOCUMENT.split()[:20]), 20)
    assert findings.measures == findings.passages == []
