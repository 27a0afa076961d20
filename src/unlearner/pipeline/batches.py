"""The reports of a run with several requests: one for each person, and an overview."""

import copy
from collections.abc import Iterator
from pathlib import Path

from unlearner.output.ownership import REQUESTS_FOLDER
from unlearner.pipeline.state import RunState
from unlearner.report import Report, Verdict
from unlearner.report.schema import UNRESOLVED, RequestOutcome
from unlearner.targets.base import Target


def folder_of(person: Target, out: Path) -> Path:
    return out / REQUESTS_FOLDER / person.reference if person.reference else out


def each_person(state: RunState) -> Iterator[RunState]:
    """The run as it would be seen if it had one request alone."""
    for person in state.target.people:
        own = copy.copy(state)
        own.target = person
        if state.evaluator:
            own.verdict, own.findings = state.judgements[person.key]
        yield own


def as_overview(report: Report, state: RunState) -> Report:
    """Add each request's outcome to the report on all. Its verdict is the worst of them."""
    assert report.request
    verdicts = {own.target.reference: own.verdict for own in each_person(state)}
    outcomes = [
        RequestOutcome(reference=one.reference, outcome=verdicts.get(one.reference, UNRESOLVED))
        for one in state.target.requests
    ]
    changes: dict[str, object] = {
        "request": report.request.model_copy(update={"outcomes": outcomes})
    }
    if report.verdict:
        given = {report.verdict, *verdicts.values()}
        if len(verdicts) < len(outcomes):
            given.add(Verdict.INCONCLUSIVE)
        # A person whom the original never learnt must not hide a leak of someone else.
        if Verdict.NOT_KNOWN in given and len(given) > 1:
            given = given - {Verdict.NOT_KNOWN} | {Verdict.INCONCLUSIVE}
        passed = sum(one.outcome == Verdict.FORGOTTEN for one in outcomes)
        reasons = [f"{passed} of {len(outcomes)} requests passed.", *report.findings.reasons]
        changes["verdict"] = next(verdict for verdict in Verdict if verdict in given)
        changes["findings"] = report.findings.model_copy(update={"reasons": reasons})
    return report.model_copy(update=changes)
