"""What `forget`, `audit` and `find` return."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from unlearner.core.wording import counted
from unlearner.data.people import FoundRow
from unlearner.output.ownership import REQUESTS_FOLDER
from unlearner.report import Report, read_report
from unlearner.report.files import HTML_NAME
from unlearner.report.page import render
from unlearner.report.summary import taken_for

if TYPE_CHECKING:
    from unlearner.data.people.requests import ErasureRequest

_MOST_EXAMPLES = 12
"""Enough to see what the model knows, and few enough for one screen."""


@dataclass(frozen=True)
class RequestResult:
    """The result for one row of a file of requests."""

    reference: str
    rows: list[FoundRow] = field(default_factory=list)
    doubtful: list[FoundRow] = field(default_factory=list)
    problem: str = ""
    """Why it was not carried out: it matches no row, or several people."""
    report: Report | None = field(default=None, repr=False)
    """The person's report. None if there is a problem, after `find` and after a dry run."""

    @classmethod
    def of(cls, request: "ErasureRequest", out: Path | None = None) -> Self:
        if not (found := request.found):
            return cls(request.reference, problem=request.problem)
        report = read_report(out / REQUESTS_FOLDER / request.reference) if out else None
        rows, doubtful = list(found.rows.values()), list(found.doubtful.values())
        return cls(request.reference, rows, doubtful, report=report)


@dataclass(frozen=True)
class Result:
    """What a run found, and the folder that it wrote. A notebook shows its summary."""

    report: Report
    out: Path
    requests: list[RequestResult] = field(default_factory=list)
    """With `requests`, each one's result. `report` is then an overview, with the worst verdict."""

    @property
    def model_dir(self) -> Path | None:
        """None for an audit, for `redact`, and for a method that changes no weights."""
        folder = self.out / "model"
        return folder if folder.is_dir() else None

    def __repr__(self) -> str:
        # The whole report would fill many screens, and it can quote what was to be forgotten.
        verdict = self.report.verdict and str(self.report.verdict)
        return f"Result(verdict={verdict!r}, out={str(self.out)!r})"

    def _repr_html_(self) -> str:
        return render("notebook.html", report=self.report, page=self.out / HTML_NAME)


@dataclass(frozen=True)
class Plan:
    """What a dry run found."""

    subjects: list[str]
    known: list[tuple[str, str]]
    """The audit's questions that the original answers, each with its answer."""
    asked: int
    knows_enough: bool
    """If not, the verdict will be `not_known`."""
    kept: list[str]
    keep_examples: int
    seconds: tuple[float, float]
    """The whole run's likely duration: if it stops early, and if it takes every epoch."""
    is_behavior: bool = False
    """If so, `known` holds the flagged continuations, each with its prompt."""
    kinds: dict[str, str] = field(default_factory=dict)
    """The kind of each name, such as a person or a work."""
    requests: list[RequestResult] = field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        """The plan in words."""
        subjects, known = ", ".join(self.subjects), len(self.known)
        found = f"The model answers {known} of {self.asked} questions on {subjects}."
        if self.is_behavior:
            found = f"{known} of {self.asked} continuations are flagged for {subjects}."
        if not self.knows_enough:
            found += " That is too few to measure forgetting, so the verdict would be not_known."
        kept = f"Training will use {counted(self.keep_examples, 'example')} of what to keep"
        if self.kept:
            kept += f", on {', '.join(self.kept)} and everyday matters"
        least, most = (math.ceil(seconds / 60) for seconds in self.seconds)
        minutes = f"{least} to {most} minutes" if least < most else counted(most, "minute")
        duration = f"The run should take about {minutes}. Nothing was trained or written."
        return list(filter(None, [found, taken_for(self.kinds), f"{kept}.", duration]))

    @property
    def examples(self) -> list[tuple[str, str]]:
        """A few known questions, with different answers. A behaviour's texts may be offensive."""
        by_answer = {answer: (question, answer) for question, answer in self.known}
        return [] if self.is_behavior else list(by_answer.values())[:_MOST_EXAMPLES]

    def _repr_html_(self) -> str:
        return render("notebook.html", plan=self)
