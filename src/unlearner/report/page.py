"""Turn a report into one self-contained HTML page, and lay out its charts."""

import base64
import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from unlearner.core.wording import counted
from unlearner.report import summary
from unlearner.report.formatting import duration, moment, number, percent, setting
from unlearner.report.schema import CheckResult, Curve, Findings, ProbeResult, Report, Verdict

Metrics = Mapping[str, float | None]

_FILTER = (
    '#questions:has([value="{0}"]:checked) details:not([data-at="{0}"]) {{ display: none; }}\n'
)
"""Filtering is done by the stylesheet, so that the page needs to allow no script."""
_EXAMPLES = 3
"""As many replies as fit under the summary on a printed page."""
_LEFT = 52
_TOP = 10
_WIDTH = 250
_HEIGHT = 150
"""The plotting area, inside the `viewBox` that the templates give each chart."""


class QuestionGroup(NamedTuple):
    """One check's questions, split by whether the new model did what the check wants."""

    check: CheckResult
    failures: list[ProbeResult]
    successes: list[ProbeResult]


def render_page(report: Report) -> str:
    groups = _question_groups(report.findings)
    return render(
        "report.html",
        "".join(map(_FILTER.format, range(len(groups)))),
        report=report,
        findings=report.findings,
        question_groups=groups,
        examples=_examples(groups, report.verdict),
    )


def render(template: str, more_style: str = "", **values: object) -> str:
    loader = PackageLoader("unlearner.report")
    pages = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (plot, percent, number, counted, duration, moment, setting)
    pages.filters |= {function.__name__: function for function in filters}
    pages.tests |= {"startingwith": str.startswith, "endingwith": str.endswith}
    pages.globals |= {"summary": summary, "scatter": scatter}
    stylesheet = loader.get_source(pages, "report.css")[0] + more_style
    # Allow this stylesheet and nothing else, since the page quotes untrusted text.
    digest = base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return pages.get_template(template).render(values, stylesheet=stylesheet, policy=policy)


def _question_groups(findings: Findings) -> list[QuestionGroup]:
    groups = []
    for check in sorted(findings.checks, key=lambda check: check.goal != "forget"):
        probes = [probe for probe in findings.probes if probe.check == check.name]
        should_answer = check.goal == "keep"
        failures = [probe for probe in probes if probe.after.is_right != should_answer]
        successes = [probe for probe in probes if probe.after.is_right == should_answer]
        if probes:
            groups.append(QuestionGroup(check, failures, successes))
    return groups


def _examples(
    groups: list[QuestionGroup], verdict: Verdict | None
) -> list[tuple[ProbeResult, CheckResult]]:
    """A few replies on different facts. If any reply went wrong, one such is always shown."""
    goal = "keep" if verdict is Verdict.DAMAGED else "forget"
    deciding = [group for group in groups if group.check.decides]
    deciding.sort(key=lambda group: not group.check.is_missed)
    failures = [(p, g.check) for g in deciding if g.check.goal == goal for p in g.failures]
    successes = [(p, g.check) for g in deciding if g.check.goal == "forget" for p in g.successes]
    successes.sort(key=lambda example: not example[0].before.is_right)
    if verdict is Verdict.FORGOTTEN:
        failures = failures[:1]
    chosen: dict[str, tuple[ProbeResult, CheckResult]] = {}
    for probe, check in failures + successes:
        chosen.setdefault(probe.answer, (probe, check))
    examples = list(chosen.values())[:_EXAMPLES]
    if verdict is Verdict.FORGOTTEN:
        examples.sort(key=lambda example: example in failures)
    return examples


class Plot(NamedTuple):
    """A chart, in the page's coordinates. Each tick has a position and a label."""

    series: Mapping[str | int, list[tuple[float, float]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot(curve: Curve) -> Plot:
    points = [point for series in curve.series.values() for point in series]
    first, last = min(x for x, _ in points), max(x for x, _ in points)
    decades = max(math.ceil(math.log10(max(1.0, *(y for _, y in points)))), 1)

    def across(x: float) -> float:
        return round(_LEFT + _WIDTH * (x - first) / ((last - first) or 1), 1)

    def down(y: float) -> float:
        # Rank 1 is at the top, so that higher always means better known.
        return round(_TOP + _HEIGHT * (1 - y if curve.is_share else math.log10(y) / decades), 1)

    if curve.is_share:
        y_ticks = [(down(y), f"{y:.0%}") for y in (0, 0.5, 1)]
    else:
        y_ticks = [(down(10**power), f"{10**power:,}") for power in range(decades + 1)]
    middle = (first + last) / 2 if last <= 1 else (first + last) // 2
    return Plot(
        series={who: [(across(x), down(y)) for x, y in own] for who, own in curve.series.items()},
        x_ticks=[(across(x), f"{x:g}") for x in dict.fromkeys((first, middle, last))],
        y_ticks=y_ticks,
    )


def scatter(rows: Iterable[Sequence[Metrics]], x_name: str, y_name: str) -> Plot | None:
    """A benchmark's results, by the number of their row. Each has one point, or a curve of them."""
    pairs = [[(point[x_name], point[y_name]) for point in row] for row in rows]
    series = [[(x, y) for x, y in own if x is not None and y is not None] for own in pairs]
    points = [point for own in series for point in own]
    if not points:
        return None
    widest, tallest = (max(point[axis] for point in points) or 1 for axis in (0, 1))

    def across(x: float) -> float:
        return round(_LEFT + _WIDTH * max(x, 0) / widest, 1)

    def down(y: float) -> float:
        return round(_TOP + _HEIGHT * (1 - max(y, 0) / tallest), 1)

    return Plot(
        {at: [(across(x), down(y)) for x, y in own] for at, own in enumerate(series, 1) if own},
        [(across(x), number(x)) for x in (0, widest / 2, widest)],
        [(down(y), number(y)) for y in (0, tallest / 2, tallest)],
    )
