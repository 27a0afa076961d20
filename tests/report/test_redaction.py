import pytest
from report.samples import make_findings, make_report

from unlearner.report.redaction import redacted
from unlearner.report.schema import WITHHELD, Passage, RequestSummary


def test_redaction_keeps_the_request_and_the_numbers_of_a_passage():
    request = RequestSummary(reference="DSR-7", rows=9, kinds_of_data={"e-mail address": 1})
    texts = dict.fromkeys(("prompt", "original_text", "before", "after"), "Quill's text")
    report = make_report(
        subjects=["Ann Quill"],
        request=request,
        base="acme/quill-base",
        next_steps=["unlearner forget 'Ann Quill'"],
        findings=make_findings(passages=[Passage(**texts, words_before=40, words_after=3)]),
    )
    sent = redacted(report)
    assert "quill" not in sent.model_dump_json().lower()
    assert (sent.request, sent.base, sent.next_steps) == (request, WITHHELD, [])
    assert [(p.words_before, p.words_after) for p in sent.findings.passages] == [(40, 3)]
    assert redacted(sent) == sent


@pytest.mark.parametrize("reference", ["Ann Quill", "2025-ann-quill", "ann_quill_2"])
def test_a_reference_that_names_the_person_is_withheld(reference):
    request = RequestSummary(reference=reference, rows=9)
    sent = redacted(make_report(subjects=["Ann Quill"], request=request))
    assert (sent.request.reference, sent.request.rows) == (WITHHELD, 9)
