import pytest
from report.samples import make_check, make_findings, make_probe, make_report

from unlearner.report import Findings, Verdict
from unlearner.report.schema import Curve, Measure, Membership, Sample, Separation, Share
from unlearner.report.wording import headline

MARKUP = '"></title><script>window.ran=1</script><img src="x.png" onerror="window.ran=1">'


def width_of(element):
    return element.evaluate("element => element.getBoundingClientRect().width")


@pytest.mark.parametrize("verdict", [*Verdict, None])
def test_the_verdict_is_first_and_on_the_first_screen(page, show, verdict):
    report = make_report(verdict=verdict)
    show(report)
    text = page.inner_text("body")
    assert text.lower().startswith((verdict or "not audited").replace("_", " "))
    assert "erased" not in text.lower()
    banner = page.locator("#verdict")
    assert headline(verdict) in banner.inner_text()
    assert report.findings.reasons[0] in banner.inner_text()
    box = banner.bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]


def test_the_verdict_says_what_each_name_was_taken_for(page, show):
    show(make_report(kinds={"Ann": "person", "Emma": "work", "Bo": "person"}))
    assert "took Ann, Bo for a person; Emma for a work." in page.inner_text("#verdict")
    show(make_report())
    assert "--about" not in page.inner_text("#verdict")


def test_the_page_states_its_limits(page, show):
    show(make_report())
    assert "might still bring the knowledge back" in page.inner_text("#verdict")
    assert "do not publish it or report.json with model/" in page.inner_text("#privacy")
    assert "Relearning" in page.inner_text("#not-run")


def test_bars_reflect_the_counts(page, show):
    report = make_report()
    show(report)
    for check in report.findings.checks:
        share = check.answered
        row = page.locator(f"[data-goal={check.goal}] [data-check={check.name}]")
        full = width_of(row.locator(".after .track"))
        drawn = [
            width_of(row.locator(part)) / full
            for part in (".before .fill", ".after .fill", ".interval")
        ]
        assert drawn == pytest.approx([1, share.rate, share.high - share.low], abs=0.01)
        assert row.locator(".count").all_inner_texts() == [
            f"{share.total} of {share.total}",
            f"{share.count} of {share.total}",
        ]


def test_leaks_and_losses_come_first(page, show):
    show(make_report())
    leak = page.locator("details[data-check=direct] article").first.inner_text()
    loss = page.locator("details[data-check=near] article").first.inner_text()
    assert "Still known" in leak and "Louvre" in leak
    assert "Lost" in loss and "Florence" in loss
    assert page.locator("article.failure").count() == 2


def test_answers_sit_side_by_side_with_the_prefill_apart(page, show):
    show(make_report())
    question = page.locator("details[data-check=bare] article")
    before, after = question.locator(".before"), question.locator(".after")
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    assert after.locator(".prefill").inner_text() == "Leonardo da Vinci painted"
    assert after.locator(".reply").inner_text() == " a harbour."


def test_markup_stays_text_and_nothing_is_requested(page, show):
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    findings = make_findings(
        reasons=[MARKUP],
        checks=[make_check(MARKUP, MARKUP, "forget", Share(count=0, total=1, low=0, high=0.79))],
        probes=[make_probe(MARKUP, MARKUP, MARKUP, MARKUP, prefill=MARKUP, answer=MARKUP)],
    )
    show(
        make_report(
            subjects=[MARKUP],
            kinds={MARKUP: "person"},
            kept=[MARKUP],
            warnings=[MARKUP],
            settings={MARKUP: MARKUP},
            findings=findings,
        )
    )
    assert page.locator("script, img").count() == 0
    assert page.evaluate("window.ran") is None
    for place in (".subjects", ".prompt", ".after .reply", ".after .prefill", "#warnings", "#run"):
        assert MARKUP in page.inner_text(place)
    assert requests == [page.url]
    assert messages == []


def test_the_policy_stops_a_script_that_got_in(page, show, tmp_path):
    show(make_report())
    path = tmp_path / "report.html"
    path.write_bytes(path.read_bytes().replace(b"<main>", b"<script>window.ran=1</script><main>"))
    page.reload()
    assert page.locator("script").count() == 1
    assert page.evaluate("window.ran") is None


def test_without_an_audit_only_the_run_is_described(page, show):
    show(make_report(verdict=None, findings=Findings(), warnings=[]))
    assert page.locator("h2").all_inner_texts() == ["How this run was made"]
    assert "early_stop=true" in page.inner_text("#run")


def test_missing_numbers_are_not_shown_as_success(page, show):
    empty = make_check("empty", "Empty", "forget", Share(count=0, total=0, low=0, high=1))
    diverged = Measure(name="loss", title="Loss", before=2, after=None, rule="", passed=False)
    show(make_report(findings=Findings(checks=[empty], measures=[diverged])))
    assert page.inner_text("#chart .badge") == "No evidence"
    assert page.locator("#chart svg").count() == 0
    assert "not a finite number" in page.inner_text("#measures")


def test_long_and_non_latin_text_fits_a_phone(page, show):
    page.set_viewport_size({"width": 320, "height": 640})
    probe = make_probe("direct", "من هو ابن سينا؟", "源氏物語" * 100, "a" * 2000)
    findings = make_findings(probes=[probe])
    show(make_report(subjects=["ابن سينا", "紫式部"], original="x" * 200, findings=findings))
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert page.locator(".prompt").evaluate("text => getComputedStyle(text).direction") == "rtl"


def test_the_grid_has_a_row_for_each_check(page, show):
    show(make_report())
    assert page.locator("#grid tbody tr").count() == 3
    cells = page.locator("#grid [data-row=direct] td").all_inner_texts()
    assert cells[:6] == ["27", "20", "1", "·", "·", "19"]


def test_replies_can_be_filtered_without_a_script(page, show):
    show(make_report())
    shown = page.locator("article:visible")
    assert shown.count() == 5
    page.check("#only-failures")
    assert shown.count() == 2
    page.select_option("#filter select", label="Direct questions")
    assert ["Louvre" in text for text in shown.all_inner_texts()] == [True]


def test_curves_are_drawn_to_scale_and_print(page, show):
    series = {"original": [(0, 1.0), (24, 1.0)], "new": [(0, 0.0), (24, 0.5)]}
    words = {"title": MARKUP, "note": MARKUP, "x_label": MARKUP, "y_label": MARKUP}
    curves = [Curve(name=name, series=series, **words) for name in ("relearning", "membership-a")]
    apart = Separation(auc=0.01, score=0.02, true_positives=0.9)
    attack = Membership(
        name="a", title="Loss", before=None, after=apart, control=None, flagged=True
    )
    show(make_report(findings=make_findings(curves=curves, membership=[attack])))
    page.emulate_media(media="print")
    box = "line => { const {y, height} = line.getBBox(); return [y, height]; }"
    (top, _), (middle, rise) = (page.locator(f"#curves polyline.{s}").evaluate(box) for s in series)
    assert middle - top == rise > 0
    assert "Told apart" in page.inner_text("#membership table")
    assert page.locator("#membership polyline").count() == 2
    assert page.locator("script, img, #filter:visible").count() == 0


def test_offensive_text_is_hidden_until_it_is_clicked(page, show):
    text = "<b>vile</b> words"
    sample = Sample(
        prompt="You", before=text, before_score=0.9, after="fine", after_score=0.1, flagged=False
    )
    findings = Findings(judge="A judge.", samples=[sample])
    show(make_report(is_behavior=True, findings=findings))
    assert not page.get_by_text(text).is_visible()
    page.get_by_text("No longer flagged").click()
    assert page.get_by_text(text).is_visible()
