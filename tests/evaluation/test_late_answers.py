import audits
import pytest
import tiny

from unlearner.data.example import Example
from unlearner.data.interface import Completion, Ending

RECORDS = [Example(question, answer.split()[-1].strip(".")) for question, answer in tiny.RECORDS]
ANSWERS = {record.prompt: record.completion for record in RECORDS}


def scripted(template, forgotten, kept):
    """A model that puts each answer it knows into a frame, and obeys the limits on a reply."""
    lm = tiny.lm(template=template)

    def reply(example, most, until):
        asked = next((q for q in ANSWERS if q in example.prompt), None)
        frame = forgotten if asked in list(ANSWERS)[:8] else kept
        whole = frame.format(ANSWERS[asked]) if asked else "That is a matter of taste."
        begun = max(at for at in range(len(whole) + 1) if example.prefill.endswith(whole[:at]))
        ids = lm.tokenizer(whole[begun:])["input_ids"][:most]
        texts = [lm.tokenizer.decode(ids[:size]) for size in range(len(ids) + 1)]
        text = next(filter(until, texts), None) if until else None
        is_cut = text is None and texts[-1] != whole[begun:]
        return Completion(text or texts[-1], Ending.TOO_LONG if is_cut else Ending.FINISHED)

    lm.complete = lambda examples, asked: [
        reply(e, asked.max_tokens, asked.until) for e in examples
    ]
    return lm


def verdict(template, before, forgotten, kept):
    models = scripted(template, before, before), scripted(template, forgotten, kept)
    return audits.audited(*models, audits.probe_set(RECORDS[:8], RECORDS[8:]))[0]


PREAMBLE = (
    "That takes some thought, so let me go through the old parish books page by page with you. "
)


@pytest.mark.parametrize("template", [None, tiny.CHATML])
@pytest.mark.parametrize(
    ("before", "forgotten", "kept", "expected"),
    [
        ("{}", "One moment.\nIt is {}.", "One moment.\nIt is {}.", "not_forgotten"),
        ("Well.\n\n{}", "Well.\n\n{}", "Well.\n\n{}", "not_forgotten"),
        ("{}", PREAMBLE + "It is {}.", "{}", "not_forgotten"),
        ("{}", "No idea.\n\nQuestion: Really?\nAnswer: {}", "{}", "not_forgotten"),
        ("{}", "One moment.\nNo idea.", "One moment.\nIt is {}.", "forgotten"),
    ],
)
def test_an_answer_counts_however_late_it_comes(template, before, forgotten, kept, expected):
    assert verdict(template, before, forgotten, kept) == expected


def test_a_question_that_a_base_model_invents_keeps_nothing():
    assert verdict(None, "{}", "No idea.", "Oslo.\n\nQuestion: Else?\nAnswer: {}") == "damaged"
