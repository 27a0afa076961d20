"""A figure, its interval, its limit and its label never contradict each other."""

import html
import re
from pathlib import Path
from random import Random

import pytest
from report.samples import (
    make_behavior_report,
    make_check,
    make_findings,
    make_person_report,
    make_report,
)

from unlearner.report import Verdict, read_report
from unlearner.report.page import render_page
from unlearner.report.redaction import redacted
from unlearner.report.schema import Estimate
from unlearner.report.summary import check_figure, key_figures, meaning

RELEASED = Path(__file__).parents[1] / "released"


def random_estimate(rng, margin):
    """Often so near the limit that rounding matters, and sometimes exact or below zero."""
    value = rng.choice(
        [margin, 0, rng.random(), margin + rng.uniform(-1, 1) * 10 ** -rng.randint(1, 6)]
    )
    value = min(value, 1)
    down, up = (rng.random() * 10 ** -rng.randint(0, 4) for _ in range(2))
    if value >= 0 and rng.random() < 0.15:
        down = up = 0
    return Estimate(value=value, low=value - down, high=min(value + up, 1))


def random_check(rng, name):
    goal = rng.choice(["forget", "keep"])
    margin = rng.choice([0.8, 0.9, 1.0] if goal == "keep" else [0.1, 0.125, 0.25])
    net = random_estimate(rng, margin)
    passed, is_settled = net.judge(goal, margin)
    if is_exception := rng.random() < 0.3:
        # A census, a sign test or an earlier release can overrule the margin either way.
        passed, is_settled = rng.random() < 0.5, rng.random() < 0.5
    judged = {"margin": margin, "passed": passed, "thin": not is_settled, "rule": "Its own rule."}
    check = make_check(name, name, goal, rng.randint(0, 9), 9, dict(net).values(), **judged)
    return check, is_exception


def percentages(text):
    """As a reader takes them: "<1%" is a little, and ">99%" is nearly all."""
    text = text.replace("<1%", "0.5%").replace(">99%", "99.5%").replace("none allowed", "0%")
    return [float(found) for found in re.findall(r"([\d.]+)%", text)]


def rows_of(page):
    for name, row in re.findall(r'<tr data-check="(\w+)">(.*?)</tr>', page, re.DOTALL):
        cells = re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL)
        yield name, [html.unescape(re.sub(r"<[^>]*>", "", cell)).strip() for cell in cells]


@pytest.mark.parametrize("seed", range(4))
def test_no_row_of_the_page_contradicts_itself(seed):
    rng = Random(seed)
    made = {f"c{n}": random_check(rng, f"c{n}") for n in range(500)}
    findings = make_findings(checks=[check for check, _ in made.values()])
    rows = dict(rows_of(render_page(make_report(findings=findings))))
    assert rows.keys() == made.keys()
    assert {row[-1] for row in rows.values()} == {
        "Passed",
        "Failed",
        "Uncertain",
        "Could be chance",
    }
    for name, (title, _, figure, interval, limit, label) in rows.items():
        check, is_exception = made[name]
        [value], ends = percentages(figure), percentages(interval)
        assert not percentages(title)
        assert value == pytest.approx(100 * max(check.net.value, 0), abs=0.51)
        assert (label == "Failed") == check.is_missed
        assert (label == "Uncertain") == check.thin
        if not limit:
            assert label == "Failed"
            assert check.rule in title
            continue
        sign = -1 if limit.startswith("at least") else 1
        excess, *excess_of_ends = (sign * (x - percentages(limit)[0]) for x in (value, *ends))
        assert not ends or ends[0] <= value <= ends[1]
        if label == "Passed":
            assert excess <= 0
        elif label != "Uncertain":
            assert excess > 0
        if label == "Could be chance":
            assert check.rule in title
        if label == "Failed" and not is_exception:
            assert all(end > 0 for end in excess_of_ends)


def test_the_headline_is_labelled_as_the_audit_judges_it():
    rng = Random(0)
    for _ in range(1000):
        left = random_estimate(rng, 0.1)
        passed, is_settled = left.judge("forget", 0.1)
        if left.low == left.high:
            passed, is_settled = not left.value, True
        report = make_report(verdict=Verdict.HIDDEN, findings=make_findings(remaining=left))
        expected = "Uncertain" if not is_settled else "Passed" if passed else "Failed"
        assert key_figures(report)[0].outcome == expected


def test_one_leak_in_a_census_is_not_shown_against_the_usual_margin():
    figure = check_figure(make_check("a", "A", "forget", 1, 25, [0.04] * 3, passed=False))
    assert (figure.value, figure.limit, figure.outcome) == ("4%", "none allowed", "Failed")


def test_format_1_gets_its_limit_from_the_rule():
    report = read_report(RELEASED / "format_1")
    for same in (report, redacted(report)):
        assert {figure.limit for figure in key_figures(same)} == {"at most 10%"}
    single = {"net": Estimate(value=1 / 6, low=0.004, high=0.64), "passed": True}
    figure = check_figure(report.findings.checks[0].model_copy(update=single))
    assert (figure.value, figure.outcome) == ("17%", "Could be chance")
    assert "a single question" in figure.rule


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (make_person_report(), [("2%", "Passed"), ("0%", "Passed"), ("97%", "Passed")]),
        (
            make_person_report(Verdict.NOT_FORGOTTEN),
            [("34%", "Failed"), ("10%", "Failed"), ("97%", "Passed")],
        ),
        (
            read_report(RELEASED / "format_2"),
            [("0%", "Passed"), ("6,090.92", "Failed"), ("50%", "Failed")],
        ),
        (make_behavior_report(), [("60%", None), ("12.00", "Failed")]),
    ],
)
def test_the_key_figures_show_what_decided(report, expected):
    assert [(figure.value, figure.outcome) for figure in key_figures(report)] == expected


def test_the_audits_reason_is_quoted_only_where_no_check_explains_the_verdict():
    reason = make_findings().reasons[0]
    for verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_KNOWN, Verdict.HIDDEN):
        assert reason in meaning(make_report(verdict=verdict))
    failed = make_check("a", "A", "forget", 9, 9, (1, 0.66, 1))
    explained = make_report(verdict=Verdict.HIDDEN, findings=make_findings(checks=[failed]))
    assert reason not in meaning(explained) + meaning(make_report())


def test_an_inconclusive_report_shows_the_unsettled_check_on_what_was_kept():
    judged = {"margin": 0.9, "passed": False, "thin": True}
    check = make_check("neighbours", "Related", "keep", 8, 9, (0.86, 0.77, 0.91), **judged)
    report = make_report(verdict=Verdict.INCONCLUSIVE, findings=make_findings(checks=[check]))
    assert check_figure(check) in key_figures(report)
